// A process's heaps other than the host's: devices, pools, and the allocators that adapters report.
//
// The tracker of a source keeps its own table of live blocks, since each source knows them by another kind of
// key. It creates a heap here, and reports to that heap what it allocates and frees.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <deque>
#include <optional>

#include "capture/model/model.hpp"
#include "collect/heap/heap_profile.hpp"
#include "collect/process/event.hpp"
#include "wire/heap_events.hpp"

namespace memtally::collect {

/// No memory is this large, and sums of believable sizes cannot wrap by accident.
constexpr uint64_t kMaxBlockBytes = uint64_t{1} << 48;

/// The tensors that lie in mapped files, and so in no other heap.
constexpr std::string_view kMappedFilesHeap = "mapped files";

/// A name from the program, cut to a length that can be kept for each of a million buffers.
std::string label_from(std::string_view text);

class NamedHeap : public HeapProfile {
 public:
  /// What the source must keep for as long as a block is live.
  struct Block {
    uint64_t bytes = 0;
    uint64_t number = 0;  ///< Of its allocation, from 1. Zero for a block that is not known.
    Row row{};
    int32_t tid = 0;
  };

  Block record_alloc(base::StackId stack, uint64_t bytes, int32_t tid);
  /// A runtime may free in other portions than it allocated. What the block's own stack does not hold is then
  /// taken from the newest stacks.
  void record_free(const Block& block);

  /// The last free and allocation were one resizing, so the moment between them leaves no trace in the
  /// history.
  void join_with_last_free() {
    if (lows_before_free_) stats().restore(*std::exchange(lows_before_free_, {}));
  }

  void advance_time(const Moment& now);
  /// `heap`, with all figures filled in.
  capture::Heap filled(capture::Heap heap) const;

  static void keep_higher(capture::HeapPoint& earlier, const capture::HeapPoint& later) {
    earlier = {std::max(earlier.time_ns, later.time_ns), std::max(earlier.live_bytes, later.live_bytes)};
  }

 private:
  std::optional<HeapStats::Lows> lows_before_free_;
  absl::flat_hash_map<int32_t, uint64_t>
      latest_;  ///< By thread: its latest block's number, while it is live.
  base::Downsampler<capture::HeapPoint, &capture::HeapPoint::time_ns, &keep_higher> timeline_{512, 1'000'000};
};

class NamedHeaps {
 public:
  /// A heap that `fill` lists, with the name, device, parent and `is_subset` of `identity`. The caller bounds
  /// their number. It stays where it is.
  NamedHeap& create(capture::Heap identity);
  /// A heap that `fill` leaves to the caller, such as a device's, whose name is known only later.
  NamedHeap& create_unlisted() { return create({.name = ""}); }

  void advance_time(const Moment& now);
  void advance_step(uint64_t number);

  /// For Family::heap.
  void on_event(const Event& event, uint64_t now_ns);

  /// Adds the heaps. The host's and those of the process's devices must be there already. Also
  /// adds to `warnings` and `lost_events`.
  void fill(capture::Process& process) const;

 private:
  static constexpr size_t kMaxRegistered = 256;
  static constexpr size_t kMaxBlocks = size_t{1} << 23;

  struct Entry {
    capture::Heap identity;
    NamedHeap heap;
  };

  NamedHeap* registered(wire::HeapId id);
  void on_allocated(const wire::HeapAllocated& message, const Event& event);

  Moment now_;
  uint64_t step_ = 0;
  std::deque<Entry> entries_;

  absl::flat_hash_map<wire::HeapId, NamedHeap*> registered_;
  absl::flat_hash_map<std::pair<wire::HeapId, uint64_t>, NamedHeap::Block> blocks_;
  uint64_t lost_events_ = 0;
};

}  // namespace memtally::collect
