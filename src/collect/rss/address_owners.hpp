// Divides a process's address space among the parts of RSS.
//
// The kernel merges neighbouring mappings, so a line of maps may have several owners. Each line gets a part
// by its name first. What the probe has reported is then laid over the anonymous ones, the most certain last.
#pragma once

#include <vector>

#include "collect/heap/python_objects.hpp"
#include "collect/process/proc_files.hpp"
#include "collect/stacks/module_file.hpp"
#include "collect/stacks/stack_decoder.hpp"
#include "collect/stacks/thread_origins.hpp"

namespace memtally::collect {

constexpr std::string_view kProbeFileName = "libmemtally_probe.so";

/// What the collector has learnt of a process from its records.
struct KnownMemory {
  const HeapStats& stats;
  const HeapTracker& heap;
  const MappingTracker& mappings;
  const InnerArenas& arenas;
  const PythonObjects& objects;
  const ThreadCreators& threads;
  const std::vector<AddressRange>& inherited;  ///< The anonymous mappings that it was forked with.
  const StackDecoder& stacks;
};

struct OwnedRange : AddressRange {
  capture::RssPart part{};            ///< Never heap_live: blocks share pages.
  const std::string* file = nullptr;  ///< Or for heap_free, the name of a share: see PeakRssSnapshot::kept.
};

/// In order of address, covering `mappings` exactly, into which the file names point.
std::vector<OwnedRange> find_owners(const std::vector<Mapping>& mappings, const KnownMemory& known);

/// The stacks of threads that are still mapped, each with the stack that started its thread.
std::vector<std::pair<AddressRange, base::StackId>> find_thread_stacks(const std::vector<Mapping>& mappings,
                                                                       const ThreadCreators& threads);

/// The private anonymous memory of a process that has just been forked.
std::vector<AddressRange> inherited_ranges(const std::vector<Mapping>& mappings, uint64_t program_break);

}  // namespace memtally::collect
