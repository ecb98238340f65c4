// Follows one process's heap records, and keeps the host heap's stats and its table of live blocks.
//
// A thread's latest block waits outside the table until its next allocation. One that is freed first is a
// temporary, and costs no look-up at all.
#pragma once

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <vector>

#include "base/top_k.hpp"
#include "capture/model/model.hpp"
#include "collect/heap/block_table.hpp"
#include "wire/ring.hpp"

namespace memtally::collect {

/// No address or size reaches this. A record that says otherwise is damaged.
constexpr uint64_t kAddressLimit = uint64_t{1} << 56;

class HeapTracker {
 public:
  /// glibc's arenas are this large, and aligned to it.
  static constexpr uint64_t kArenaBytes = 64 << 20;

  struct alignas(128) Thread {
    Block latest;
    Block resizing;  ///< Out of the table, since another thread may be given its address, but still live.
    bool is_resizing_latest = false;
    bool has_creator = false;  ///< See ThreadOrigins.
    bool collects_cycles = false;
    uint64_t allocations = 0;
    uint64_t allocated_bytes = 0;
  };

  HeapTracker(HeapStats& stats, uint64_t sample_bytes) : stats_(stats), sample_bytes_(sample_bytes) {}

  void set_time(uint64_t time_ns) { now_ms_ = time_ns / 1'000'000; }

  Thread& thread(wire::ThreadIndex index) {
    const auto i = static_cast<size_t>(index);
    if (i >= threads_.size()) [[unlikely]]
      threads_.resize(i + 1);
    return threads_[i];
  }

  [[gnu::always_inline]] void allocate(Thread& thread, uint64_t address, uint64_t bytes, Row row) {
    const uint64_t calls = hold(thread, {address, bytes, row, now_ms_});
    stats_.record_alloc(row, amount_of(bytes), calls);
  }

  /// `has_skipped` says that the thread has made allocations that were not sampled since its latest block.
  [[gnu::always_inline]] void release(Thread& thread, uint64_t address, bool has_skipped) {
    if (thread.latest.address == address) {
      record_free(thread.latest, !has_skipped);
      thread.latest.address = 0;
      return;
    }
    const auto free_small = [&](const Block& block) {
      stats_.record_free(block.row, amount_of(block.bytes), false);
    };
    if (!table_.try_remove(address, free_small)) release_slowly(address, has_skipped);
  }

  /// The same, slowly. Returns the block, whose address is 0 if it was not known.
  Block release_slowly(uint64_t address, bool has_skipped);

  void begin_resize(Thread& thread, uint64_t address, bool has_skipped);
  /// With address 0 the old block is gone and there is no new one to record.
  void end_resize(Thread& thread, uint64_t address, uint64_t bytes, Row row);
  void fail_resize(Thread& thread);

  /// The thread has allocated something that is not a heap block.
  void count_other_allocation(Thread& thread, uint64_t bytes);
  /// The thread has ended, and another takes its place.
  void restart(Thread& thread);

  Amount amount_of(uint64_t bytes) const {
    return sample_bytes_ == 0 ? Amount{bytes, 1} : sampled_amount(bytes);
  }
  bool is_sampled() const { return sample_bytes_ != 0; }
  bool is_resizing() const {
    return std::ranges::any_of(threads_, [](const Thread& thread) { return thread.resizing.address != 0; });
  }
  size_t thread_count() const { return threads_.size(); }
  bool has_seen_blocks_in_arena(uint64_t address) const { return arenas_.contains(address / kArenaBytes); }

  void for_each_chunk(auto visit) const { table_.for_each_chunk(visit); }
  /// The live blocks that are in no chunk.
  void for_each_loose_block(auto visit) const {
    table_.for_each_large(visit);
    for (const Thread& thread : threads_) {
      if (thread.latest.address) visit(thread.latest);
      if (thread.resizing.address) visit(thread.resizing);
    }
  }

  /// Fills the trace of large blocks, and adds to the warnings.
  void fill(capture::Process& process) const;

 private:
  static constexpr uint64_t kTracedBytes = 1 << 20;
  static constexpr size_t kMaxTraced = 1000;

  /// Makes `block` the thread's latest, and returns how many calls it stands for.
  [[gnu::always_inline]] uint64_t hold(Thread& thread, const Block block) {
    store(thread.latest);
    thread.latest = block;
    const uint64_t arena = block.address / kArenaBytes;
    if (recent_arenas_[arena % recent_arenas_.size()] != arena + 1) [[unlikely]]
      note_arena(arena);
    const uint64_t calls = sample_bytes_ == 0 ? 1 : sampled_calls(block.bytes);
    thread.allocations += calls;
    thread.allocated_bytes += amount_of(block.bytes).bytes;
    return calls;
  }

  [[gnu::always_inline]] void store(Block& block) {
    if (block.address && !table_.try_insert(block)) store_slowly(block);
    block.address = 0;
  }

  [[gnu::always_inline]] void record_free(const Block& block, bool is_temporary) {
    stats_.record_free(block.row, amount_of(block.bytes), is_temporary);
    if (block.bytes >= kTracedBytes) [[unlikely]]
      trace(block);
  }

  /// Takes a block that is not the calling thread's latest. It may be another's.
  Block take(uint64_t address, bool& is_latest);
  void store_slowly(const Block& block);
  void note_arena(uint64_t arena);
  void trace(const Block& block);
  Amount sampled_amount(uint64_t bytes) const;
  uint64_t sampled_calls(uint64_t bytes);

  HeapStats& stats_;
  uint64_t sample_bytes_;
  uint64_t now_ms_ = 0;
  double call_fraction_ = 0.5;
  std::vector<Thread> threads_;
  BlockTable table_;
  absl::flat_hash_set<uint64_t> arenas_;
  std::array<uint64_t, 64> recent_arenas_{};  ///< Some of those, each plus one.
  uint64_t unseen_releases_ = 0;
  base::TopK<capture::LargeBlock, &capture::LargeBlock::bytes, kMaxTraced> traced_;
};

}  // namespace memtally::collect
