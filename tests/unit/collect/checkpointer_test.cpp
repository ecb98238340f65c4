#include "collect/heap/checkpointer.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <random>

namespace memtally::collect {
namespace {

using LiveByStack = std::map<uint64_t, uint64_t>;

/// Changes a heap at random in each step, and remembers the truth.
struct ShuffledHeap {
  ShuffledHeap(uint32_t stacks, uint64_t steps, int changes_per_step) {
    std::mt19937_64 random(stacks);
    for (uint64_t step = 1; step <= steps; ++step) {
      uint64_t high = stats.live_bytes();
      for (int change = 0; change < changes_per_step; ++change) {
        const Row row = stats.row_of(static_cast<base::StackId>(1 + random() % stacks));
        if (stats.live_bytes(row) != 0) stats.record_free(row, stats.live(row), false);
        if (random() % 4 != 0) stats.record_alloc(row, {uint64_t{1} << random() % 24, 1}, 1);
        high = std::max(high, stats.live_bytes());
        // The timeline reads the same highs, at its own times.
        if (random() % 16 == 0) stats.take_high();
      }
      checkpointer.advance(step, stats);
      highs[step] = high;
      stats.for_each_live_row(
          [&](Row row) { truth[step][base::index_of(stats.stack_of(row))] = stats.live_bytes(row); });
    }
  }

  /// Each checkpoint has exactly the stacks that were at or above the floor, and the high since the last.
  capture::Checkpoints verified() {
    capture::Checkpoints all = checkpointer.checkpoints(stats);
    LiveByStack sums;
    uint64_t step = 0;
    for (const capture::Checkpoint& point : all.points) {
      for (size_t i = 0; i < point.changes.size(); ++i) sums[point.stack_ids[i]] += point.changes[i];
      std::erase_if(sums, [](const auto& entry) { return entry.second == 0; });
      LiveByStack expected = truth[point.position];
      uint64_t total = 0, high = 0;
      for (const auto& entry : expected) total += entry.second;
      std::erase_if(expected, [&](const auto& entry) { return entry.second < all.floor_bytes; });
      while (step < point.position) high = std::max(high, highs[++step]);
      EXPECT_EQ(sums, expected) << "at step " << point.position;
      EXPECT_EQ(point.live_bytes, total);
      EXPECT_EQ(point.high_bytes, high);
    }
    return all;
  }

  HeapStats stats;
  Checkpointer checkpointer{HeapStats::Reader::step_checkpoints, 1};
  std::map<uint64_t, LiveByStack> truth;
  std::map<uint64_t, uint64_t> highs;
};

TEST(Checkpointer, AShortRunKeepsEveryStepAndEveryStack) {
  const capture::Checkpoints all = ShuffledHeap(30, 128, 10).verified();
  EXPECT_EQ(all.points.size(), 128);
  EXPECT_EQ(all.width, 1);
  EXPECT_EQ(all.floor_bytes, 0);
}

TEST(Checkpointer, ALongRunKeepsEvenlySpacedSteps) {
  const capture::Checkpoints all = ShuffledHeap(30, 5000, 3).verified();
  EXPECT_EQ(all.width, 64);
  EXPECT_EQ(all.points.size(), 5000 / 64);
  EXPECT_EQ(all.floor_bytes, 0);
}

TEST(Checkpointer, ManyBusyStacksStayWithinTheSize) {
  ShuffledHeap heap(3000, 100, 2000);
  const capture::Checkpoints all = heap.verified();
  EXPECT_LE(all.change_count(), 16'384);
  EXPECT_GE(all.points.size(), 4);
  EXPECT_GT(all.floor_bytes, 0);
  EXPECT_LE(all.floor_bytes, heap.stats.peak_bytes() / 2048);
}

TEST(Checkpointer, IdlingCostsNoResolution) {
  ShuffledHeap heap(30, 10, 10);
  for (uint64_t step = 11; step < 100'000; ++step) heap.checkpointer.advance(step, heap.stats);
  EXPECT_EQ(heap.verified().width, 1);
}

}  // namespace
}  // namespace memtally::collect
