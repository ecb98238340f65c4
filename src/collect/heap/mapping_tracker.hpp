// The mappings that one process has made through libc. Its own accessible anonymous ones count in the host
// heap; the rest are kept so that a snapshot of RSS can name their owner.
#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/flat_hash_map.h>

#include <vector>

#include "collect/heap/heap_tracker.hpp"
#include "wire/process_events.hpp"

namespace memtally::collect {

class MappingTracker {
 public:
  struct Range {
    uint64_t begin = 0;
    uint64_t end = 0;  ///< As asked for, so not always on a page boundary.
    wire::MappingKind kind{};
    bool is_accessible = true;
    Row row{};
    wire::ThreadIndex thread{};
    uint64_t allocation_number = 0;  ///< Of that thread; 0 once the range has been cut.

    uint64_t bytes() const { return end - begin; }
    bool is_counted() const { return is_accessible && kind <= wire::MappingKind::shared_anonymous; }
  };

  /// Who made a call.
  struct Caller {
    wire::ThreadIndex thread;
    Row row;
  };

  MappingTracker(HeapStats& stats, HeapTracker& heap) : stats_(stats), heap_(heap) {}

  void on(const wire::Mapped& event, Caller caller);
  void on(const wire::Unmapped& event);
  void on(const wire::Protected& event, Caller caller);
  void on(const wire::RemapBegin& event, Caller caller);
  void on(const wire::RemapEnd& event, Caller caller);

  /// In order of address.
  void for_each(auto visit) const {
    for (const auto& entry : ranges_) visit(entry.second);
  }

 private:
  struct Remap {
    std::vector<Range> taken;  ///< Out of the map, but still live.
    std::optional<Range> source;
  };

  Range* find(uint64_t address);
  void split_at(uint64_t address);
  std::vector<Range> take(uint64_t address, uint64_t bytes);
  void release(const Range& range);
  void open(Range& range, Caller caller, bool is_new_call);

  HeapStats& stats_;
  HeapTracker& heap_;
  absl::btree_map<uint64_t, Range> ranges_;
  absl::flat_hash_map<wire::ThreadIndex, Remap> remaps_;
};

}  // namespace memtally::collect
