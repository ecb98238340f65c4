// The books against models that are too slow to use and too simple to be wrong.
#include <gtest/gtest.h>

#include <map>
#include <random>

#include "base/top_k.hpp"
#include "collect/heap/growth_history.hpp"
#include "collect/heap/mapping_tracker.hpp"
#include "collect/process/proc_files.hpp"
#include "collect/rss/snapshot_policy.hpp"
#include "collect/rss/timeline.hpp"
#include "collect/stacks/stack_cache.hpp"

namespace memtally::collect {
namespace {

constexpr uint32_t kStacks = 5;
using ByStack = std::array<capture::HeapTotals, kStacks>;

class Trackers : public testing::TestWithParam<int> {
 protected:
  uint64_t below(uint64_t limit) { return random() % limit; }
  Row row(uint32_t stack) { return stats.row_of(base::StackId{stack}); }

  /// As a capture would have it, after all commits so far.
  const ByStack& committed() {
    for (const auto& [stack, totals] : stats.take_changed_rows())
      committed_[static_cast<size_t>(stack)] = totals;
    capture::HeapTotals sum;
    for (const capture::HeapTotals& totals : committed_) sum += totals;
    EXPECT_EQ(sum, stats.totals());
    return committed_;
  }

  std::mt19937_64 random{static_cast<uint64_t>(GetParam())};
  HeapStats stats;
  HeapTracker heap{stats, 0};

 private:
  ByStack committed_{};
};

TEST(LargeBlocks, KeepTheirTimesInARunOfMonths) {
  constexpr uint64_t kDayNs = 86'400'000'000'000;
  HeapStats stats;
  HeapTracker heap(stats, 0);
  heap.set_time(60 * kDayNs);
  heap.allocate(heap.thread({}), 1 << 30, 2 << 20, stats.row_of({}));
  heap.allocate(heap.thread({}), 1 << 20, 16, stats.row_of({}));
  heap.set_time(120 * kDayNs);
  heap.release(heap.thread({}), 1 << 30, false);
  capture::Process process;
  heap.fill(process);
  ASSERT_EQ(process.trace.large_blocks.size(), 1);
  EXPECT_EQ(process.trace.large_blocks[0].allocated_ns, 60 * kDayNs);
  EXPECT_EQ(process.trace.large_blocks[0].freed_ns, 120 * kDayNs);
}

struct HeapModel {
  struct Live {
    uint64_t bytes;
    uint32_t stack;
    uint32_t thread;
    uint64_t number;
  };

  void allocate(uint32_t thread, uint64_t address, uint64_t bytes, uint32_t stack) {
    blocks[address] = {bytes, stack, thread, ++numbers[thread]};
    ++totals[stack].allocations;
    ++totals[stack].leaked_blocks;
    totals[stack].allocated_bytes += bytes;
    totals[stack].leaked_bytes += bytes;
    if ((live += bytes) <= peak) return;
    peak = live;
    for (capture::HeapTotals& each : totals) each.peak_bytes = each.leaked_bytes;
  }
  void release(uint64_t address) {
    const Live block = blocks.extract(address).mapped();
    --totals[block.stack].leaked_blocks;
    totals[block.stack].leaked_bytes -= block.bytes;
    totals[block.stack].temporary += block.number == numbers[block.thread];
    live -= block.bytes;
  }

  std::map<uint64_t, Live> blocks;
  std::map<uint32_t, uint64_t> numbers;
  ByStack totals{};
  uint64_t live = 0;
  uint64_t peak = 0;
};

TEST_P(Trackers, HeapTotalsAreExactAtEveryCommit) {
  HeapModel model;
  for (int i = 0; i < 8000; ++i) {
    const auto index = static_cast<uint32_t>(below(3));
    HeapTracker::Thread& thread = heap.thread(wire::ThreadIndex{index});
    // Phases of filling and emptying make the tables grow and shrink.
    const bool is_filling = i / 2000 % 2 == 0;
    const uint64_t address = (1 + below(2)) * Chunk::kBytes + 16 * below(2000);
    const uint64_t bytes = below(20) ? below(300) : below(4 * Chunk::kSmallBelow);
    const auto stack = static_cast<uint32_t>(below(kStacks));
    const auto victim = model.blocks.lower_bound(address);
    if (victim == model.blocks.end() || (victim->first != address && below(10) < (is_filling ? 8 : 1))) {
      heap.allocate(thread, address, bytes, row(stack));
      model.allocate(index, address, bytes, stack);
    } else if (const uint64_t old = victim->first; below(4)) {
      heap.release(thread, old, false);
      model.release(old);
    } else if (below(4)) {
      heap.begin_resize(thread, old, false);
      heap.end_resize(thread, address, bytes, row(stack));
      model.release(old);
      model.allocate(index, address, bytes, stack);
    } else if (model.blocks[old].thread == index) {
      heap.begin_resize(thread, old, false);
      heap.fail_resize(thread);
    }
    if (below(100) == 0) {
      ASSERT_EQ(committed(), model.totals) << "after event " << i;
    }
  }
  EXPECT_EQ(stats.peak_bytes(), model.peak);
}

TEST_P(Trackers, TheBlockTableFindsEveryBlockAsItsChunksChangeForm) {
  BlockTable table;
  std::map<uint64_t, uint64_t> model;
  const auto toggle = [&](uint64_t address) {
    const auto old = model.extract(address);
    Block found;
    if (old) {
      if (!table.try_remove(address, [&](const Block& block) { found = block; }))
        found = table.remove(address);
    } else {
      const Block block{address, model[address] = below(Chunk::kSmallBelow), Row{7}};
      if (!table.try_insert(block)) found = table.insert(block);
    }
    return old ? found.address == address && found.bytes == old.mapped() && found.row == Row{7}
               : !found.address;
  };
  // More busy chunks than may stay direct. Their blocks come closer, in some to within a byte.
  for (uint64_t number = 1; number <= 20; ++number) {
    for (uint64_t i = 0; i < 900; ++i) {
      const uint64_t chunk = i % 8 ? number : 1 + below(number);
      const uint64_t spacing = i < 700 ? 32 : 32 >> chunk % 6;
      ASSERT_TRUE(toggle(chunk * Chunk::kBytes + spacing * below(300)));
    }
  }
  std::map<uint64_t, uint64_t> listed;
  size_t direct = 0;
  table.for_each_chunk([&](const Chunk& chunk) {
    direct += chunk.is_direct();
    uint64_t bytes = 0;
    chunk.for_each([&](const Block& block) { bytes += listed[block.address] = block.bytes; });
    EXPECT_EQ(chunk.live_bytes(), bytes);
  });
  EXPECT_EQ(listed, model);
  EXPECT_EQ(direct, 9U) << "those of the last 16 whose blocks lie 8 bytes apart or more";
}

TEST(BlockTable, TakesRoomForTheBlocksThatAreLiveAndAFewBusyChunks) {
  constexpr uint64_t kEnd = 41 * Chunk::kBytes;
  BlockTable table;
  const auto entries = [&] {
    size_t sum = 0;
    table.for_each_chunk([&](const Chunk& chunk) { sum += chunk.capacity(); });
    return sum;
  };
  for (uint64_t address = Chunk::kBytes; address < kEnd; address += 128) table.insert({address, 100});
  EXPECT_EQ(entries(), 40 * Chunk::kBytes / 32);
  for (uint64_t address = Chunk::kBytes; address < kEnd; address += 128) {
    if (!table.try_remove(address, [](const Block&) {})) table.remove(address);
  }
  EXPECT_LT(entries(), 20 * Chunk::kBytes / 32);
}

TEST(StackCache, KnowAHashLongAfterAnotherHasTakenItsPlace) {
  StackCache stacks;
  for (uint32_t hash = 1; hash <= 1000; ++hash) stacks.add({hash, Row{hash}});
  ASSERT_EQ(wire::stack_cache_slot(1), wire::stack_cache_slot(1000));
  for (const uint32_t hash : {1000, 999, 1, 500}) EXPECT_EQ(*stacks.find(hash), Row{hash});
  EXPECT_EQ(stacks.find(1001), nullptr);
  EXPECT_EQ(StackCache().find(wire::kNoStack), nullptr);
}

TEST(StackCache, AsksForMoreSlotsOnlyWhileStacksAreInternedAgain) {
  StackCache stacks;
  for (uint64_t i = 1; i <= 50'000; ++i) stacks.add({i << 20});
  EXPECT_EQ(stacks.wanted_slots(), wire::kFirstStackCacheSlots);
  for (uint64_t i = 1; i <= 500'000; ++i) stacks.add({i % 50'000 << 20});
  EXPECT_GE(stacks.wanted_slots(), 50'000);
}

TEST_P(Trackers, MappingsAreTrimmedSplitAndReplacedByThePage) {
  struct Page {
    bool is_mapped = false;
    bool is_accessible = false;
    uint32_t stack = 0;
  };
  std::array<Page, 64> pages{};
  MappingTracker mappings(stats, heap);
  for (int i = 0; i < 2000; ++i) {
    const size_t first = 1 + below(pages.size() - 1);
    const auto range = std::span(pages).subspan(first, 1 + below(std::min<size_t>(12, pages.size() - first)));
    const uint64_t address = first * page_bytes();
    const uint64_t bytes = range.size() * page_bytes();
    const Page made{true, below(3) != 0, static_cast<uint32_t>(below(kStacks))};
    const MappingTracker::Caller caller{{}, row(made.stack)};
    if (const uint64_t choice = below(3); choice == 0) {
      mappings.on(wire::Mapped{address, bytes, wire::MappingKind::anonymous, made.is_accessible}, caller);
      std::ranges::fill(range, made);
    } else if (choice == 1) {
      mappings.on(wire::Unmapped{address, bytes});
      std::ranges::fill(range, Page{});
    } else {
      mappings.on(wire::Protected{address, bytes, made.is_accessible}, caller);
      for (Page& page : range)
        page = page.is_mapped && page.is_accessible != made.is_accessible ? made : page;
    }
    std::array<uint64_t, kStacks> expected{};
    for (const Page& page : pages) expected[page.stack] += page.is_accessible * page_bytes();
    for (uint32_t stack = 0; stack < kStacks; ++stack)
      ASSERT_EQ(stats.live_bytes(row(stack)), expected[stack]);
  }
}

INSTANTIATE_TEST_SUITE_P(Seeds, Trackers, testing::Range(1, 4));

TEST_P(Trackers, AHistoryHasTheLeastOfEachWindowAsARecountGivesIt) {
  constexpr uint64_t kPage = 4096;
  GrowthHistory history(GrowthHistory::Measure::least, 0, 1);
  std::array<std::vector<uint64_t>, kStacks> lows;  // For each stack, at each tick.
  for (uint64_t tick = 1; tick <= 1000; ++tick) {
    for (uint32_t stack = 0; stack < kStacks; ++stack) {
      // The later stacks stand still through whole windows.
      const bool moves = below(1 + 10 * stack) == 0;
      if (moves && stats.live_bytes(row(stack)) > 0 && below(2) == 0)
        stats.record_free(row(stack), {kPage, 1}, false);
      lows[stack].push_back(stats.live_bytes(row(stack)));
      if (moves) stats.record_alloc(row(stack), {kPage, 1}, 1);
    }
    history.advance(tick, stats, {.time_ns = tick});
  }
  const capture::History found = history.history(stats);
  ASSERT_EQ(found.window_ends.size(), 62);
  ASSERT_EQ(found.series.size(), kStacks);
  for (const auto& [stack, bytes, kind] : found.series) {
    for (size_t window = 0; window < bytes.size(); ++window) {
      ASSERT_EQ(found.window_ends[window], 16 * (window + 1));
      ASSERT_EQ(bytes[window], std::ranges::min(std::span(lows[index_of(stack)]).subspan(16 * window, 16)));
    }
  }
}

TEST(HeapTracker, AReleaseThatWentUnseenIsReported) {
  HeapStats stats;
  HeapTracker heap(stats, 0);
  for (const uint64_t address : {64, 64, 128}) heap.allocate(heap.thread({}), address, 10, stats.row_of({}));
  capture::Process process;
  heap.fill(process);
  EXPECT_EQ(stats.live_bytes(), 20);
  EXPECT_EQ(process.lost_events, 1);
}

TEST(Timeline, ALongRunStaysWithinItsBudgetAndKeepsItsPeak) {
  Timeline timeline;
  for (uint64_t i = 0; i < 100'000; ++i) timeline.add({i * 10'000'000, i == 777 ? 9U : 1U});
  EXPECT_LE(timeline.points().size(), 1024);
  EXPECT_GE(timeline.points().size(), 512);
  EXPECT_EQ(std::ranges::count(timeline.points(), 9, &capture::TimelinePoint::live_bytes), 1);
}

TEST(TopItems, AreThoseThatSortingAllWouldGive) {
  std::mt19937 random(1);
  base::TopK<Amount, &Amount::bytes, 10> top;
  std::vector<uint64_t> all;
  while (all.size() < 200) {
    top.offer({all.emplace_back(random() % 100)});
    std::ranges::sort(all, std::greater());
    std::vector<uint64_t> kept;
    for (const Amount& amount : top.items()) kept.push_back(amount.bytes);
    std::ranges::sort(kept, std::greater());
    ASSERT_EQ(kept, std::vector(all.begin(), all.begin() + std::min<ptrdiff_t>(std::ssize(all), 10)));
    ASSERT_EQ(kept.size() + top.dropped(), all.size());
  }
}

}  // namespace
}  // namespace memtally::collect
