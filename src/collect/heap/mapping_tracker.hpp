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
    uint64_t segment = 0;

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

  /// The one that has that address, or null.
  Range* find(uint64_t address);

  /// The bytes of the inner arenas that have that row.
  uint64_t arena_bytes(Row row) const { return arena_bytes_.contains(row) ? arena_bytes_.at(row) : 0; }
  /// The bytes of a segment of shared memory that are mapped.
  uint64_t segment_bytes(uint64_t segment) const {
    return segment_bytes_.contains(segment) ? segment_bytes_.at(segment) : 0;
  }
  /// The segments whose last mapping has gone since the last call.
  std::vector<uint64_t> take_unmapped_segments() { return std::exchange(unmapped_segments_, {}); }

  /// In order of address.
  void for_each(auto visit) const {
    for (const auto& entry : ranges_) visit(entry.second);
  }

 private:
  struct Remap {
    std::vector<Range> taken;  ///< Out of the map, but still live.
    std::optional<Range> source;
  };

  void split_at(uint64_t address);
  std::vector<Range> take(uint64_t address, uint64_t bytes);
  void release(const Range& range);
  void open(Range& range, Caller caller, bool is_new_call);

  HeapStats& stats_;
  HeapTracker& heap_;
  absl::btree_map<uint64_t, Range> ranges_;
  absl::flat_hash_map<wire::ThreadIndex, Remap> remaps_;
  absl::flat_hash_map<Row, uint64_t> arena_bytes_;
  absl::flat_hash_map<uint64_t, uint64_t> segment_bytes_;
  std::vector<uint64_t> unmapped_segments_;
};

}  // namespace memtally::collect
