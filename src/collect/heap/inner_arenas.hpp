// The arenas of allocators inside the program, such as Python's own or a library's private jemalloc.
//
// The line that happens to open an arena does not own what is later put in it. So each allocator has one
// stack of its own, and counts in the host's heap in one of these ways:
//
//     Python's pymalloc            Its arenas, less the sampled objects that have gone to their own lines
//     The same with fine samples   Nothing: see count_objects_alone
//     One that an adapter reports  Nothing, since its blocks are recorded one by one
//     Python's mimalloc            Nothing, since its objects are sampled
//     Any other                    The resident part of its arenas, since it may reserve far more
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_map.h>

#include <optional>
#include <string>

#include "collect/heap/gauges.hpp"
#include "collect/heap/mapping_tracker.hpp"
#include "collect/rss/residency.hpp"
#include "collect/stacks/stack_decoder.hpp"

namespace memtally::collect {

class InnerArenas {
 public:
  InnerArenas(StackTable& stacks, const StackDecoder& decoder, HeapStats& stats,
              const MappingTracker& mappings, Gauges& gauges)
      : stacks_(stacks), decoder_(decoder), stats_(stats), mappings_(mappings), gauges_(gauges) {}

  /// The allocator's row, if an anonymous mapping of that size from that stack is an arena.
  std::optional<Row> recognise(base::StackId stack, uint64_t bytes);

  bool is_pymalloc(Row row) const { return allocators_.contains(row) && allocators_.at(row).is_pymalloc; }

  /// An adapter records the blocks of the allocator whose module has that address.
  void on_reported(uint64_t code, std::string_view name) { reported_[code] = name; }
  /// The adapter's name for the allocator of that row, or null if none reports it.
  const std::string* reporter_of(Row row) const;

  /// From now on pymalloc's arenas count for nothing. Whether a block of code opens one is mere chance, and
  /// it is far more than the error of fine samples.
  void count_objects_alone() { counts_objects_alone_ = true; }

  /// Call after arenas were mapped or unmapped.
  void update();
  void measure(const Residency& residency);
  /// `change` alters the rows of Python's objects, which then come to `bytes`. The total stays as it is,
  /// unless they exceed the arenas.
  void set_object_bytes(uint64_t bytes, auto change) {
    const bool is_rise = bytes > std::exchange(object_bytes_, bytes);
    if (!is_rise) change();
    update();
    if (is_rise) change();
  }

 private:
  struct Allocator {
    capture::ModuleId module{};
    bool is_pymalloc = false;
    bool is_pythons = false;
    uint64_t resident_bytes = 0;
    uint64_t most_bytes = 0;
  };

  StackTable& stacks_;
  const StackDecoder& decoder_;
  HeapStats& stats_;
  const MappingTracker& mappings_;
  Gauges& gauges_;
  absl::flat_hash_map<Row, Allocator> allocators_;
  absl::node_hash_map<uint64_t, std::string> reported_;
  uint64_t object_bytes_ = 0;
  bool counts_objects_alone_ = false;
};

}  // namespace memtally::collect
