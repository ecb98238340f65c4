// Makes the scene for a search from a paused process, and from what the collector has recorded of it.
#pragma once

#include "collect/annotations/buffer_tracker.hpp"
#include "collect/rss/address_owners.hpp"
#include "holders/scene.hpp"

namespace memtally::collect {

struct LookSource {
  const ProcFiles& files;
  const KnownMemory& known;
  const BufferTracker& buffers;
  wire::LookAddresses addresses;
};

/// The part that needs the process to stand still. It copies the pages that may have pointers: those with
/// live blocks, except for arrays of numbers, and the mappings, static data and stacks. Returns why some are
/// missing, or nothing. Throws std::system_error if it cannot read the process, and std::bad_alloc if the
/// copy would plainly take more than `max_bytes`.
std::string copy_process(const LookSource& source, uint64_t max_bytes, holders::Scene& scene);

/// The part that does not.
void add_nodes(const LookSource& source, holders::Scene& scene);

}  // namespace memtally::collect
