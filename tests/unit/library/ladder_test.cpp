#include "pool_fixture.hpp"

namespace memtally {
namespace {

using Ladder = PoolTest;

TEST_F(Ladder, NoBytesGiveAnEmptyHandleAndCountNothing) {
  start(100);
  const ScratchBlock empty = pool->allocate_scratch(0, true);
  EXPECT_EQ(empty.block, DeviceBlock::none);
  pool->free_scratch(empty);
  use(pool->create("empty", 0, 5, Precision::f32));
  EXPECT_EQ(counters(), DeviceCounters{});
}

TEST_F(Ladder, Step1TakesTheBlockOfThatSizeThatWasParkedLast) {
  start(100);
  const ScratchBlock first = pool->allocate_scratch(8), second = pool->allocate_scratch(8);
  pool->free_scratch(second);
  pool->free_scratch(first);
  EXPECT_EQ(pool->allocate_scratch(8, true).block, first.block);
  EXPECT_EQ(device->calls(), "+8 +8");
  EXPECT_EQ(counters().alloc_reuse_count, 1);
  EXPECT_EQ(counters().alloc_count, 2);
  EXPECT_EQ(counters().zero_fill_count, 1);
  uint64_t contents = 1;
  device->download(first.block, std::as_writable_bytes(std::span(&contents, 1)));
  EXPECT_EQ(contents, 0);
}

TEST_F(Ladder, Step2AllocatesWhatFitsAndLeavesTheCache) {
  start(300);
  park({200});
  EXPECT_EQ(calls_for(90), "+90");
}

TEST_F(Ladder, Step3ReplacesTheSmallestLargerBlock) {
  start(600);
  park({50, 250, 200});
  EXPECT_EQ(calls_for(91), "-200 +91");  // 91 of 100 free does not fit.
  EXPECT_EQ(counters().alloc_replace_count, 1);
  EXPECT_EQ(counters().alloc_reuse_count, 0);
  EXPECT_EQ(counters().free_count, 1);
}

TEST_F(Ladder, Step4FreesTheWholeCacheBeforeAnyEviction) {
  start(200);
  resident(80);
  park({30, 40});
  EXPECT_EQ(calls_for(60), "-30 -40 +60");
  EXPECT_GT(counters().forced_cache_clear_time, 0);
  EXPECT_EQ(counters().evict_count, 0);
}

TEST_F(Ladder, Step5EvictsTheOldestOfTheSmallestBuffersThatCover) {
  start(240, {.utilisation = 1});
  resident(20), resident(100);
  const PoolBuffer older = resident(60), newer = resident(60);
  use(older);
  EXPECT_EQ(calls_for(40), "-60 +40");
  EXPECT_FALSE(pool->status(older).on_device);
  EXPECT_TRUE(pool->status(newer).on_device);
  EXPECT_EQ(counters().evict_by_size_count, 1);
}

TEST_F(Ladder, Step5JudgesASparseBufferByItsLargestBlock) {
  start(40, {.utilisation = 1});
  use(pool->create("sparse", small_csr()));
  EXPECT_EQ(calls_for(20), "-12 -16 -12 +20");
  EXPECT_EQ(counters().evict_count, 1);
  EXPECT_EQ(counters().evict_bytes, 40);
  EXPECT_EQ(counters().evict_by_size_count, 0);
}

TEST_F(Ladder, Step6GoesOnWhenARequestThatFitsMeetsFragmentation) {
  start(160, {.utilisation = 1});
  resident(40);
  const PoolBuffer between = resident(40);
  resident(40);
  pool->allocate_scratch(40);
  use(between);
  EXPECT_EQ(calls_for(80), "-40 -40 !80 -40 +80");
  EXPECT_EQ(counters().alloc_failed_count, 1);
}

TEST_F(Ladder, Step6FollowsThePolicy) {
  const std::pair<EvictionPolicy, const char*> orders[] = {{EvictionPolicy::lru, "-12 -16 -4 -8 !101"},
                                                           {EvictionPolicy::mru, "-8 -4 -16 -12 !101"},
                                                           {EvictionPolicy::lfu, "-12 -4 -8 -16 !101"},
                                                           {EvictionPolicy::min_evict, "-16 -12 -8 -4 !101"}};
  for (const auto& [policy, order] : orders) {
    start(100, {.policy = policy});
    const PoolBuffer a = resident(4), b = resident(8);
    resident(12);
    const PoolBuffer d = resident(16);
    use(d), use(d), use(a), use(b);
    device->calls();
    evict_all();
    EXPECT_EQ(device->calls(), order);
  }
}

TEST_F(Ladder, MinEvictPrefersTheSmallestBufferThatCovers) {
  start(1000, {.policy = EvictionPolicy::min_evict});
  resident(8), resident(80), resident(12), resident(60), resident(40);
  device->fail_allocations(6);
  EXPECT_EQ(calls_for(30), "!30 -40 !30 -60 !30 -80 !30 -12 !30 -8 !30 +30");
}

TEST_F(Ladder, Step7AsksWhetherOrNotTheRequestFits) {
  start(100);
  resident(40);
  EXPECT_EQ(calls_for(95), "-40 +95");
  EXPECT_GT(counters().forced_evict_all_time, 0);
}

TEST_F(Ladder, Step8ReportsTheSizeAndTheStateAndLosesNothing) {
  start(100);
  const PoolBuffer dirty = written({1, 2}), locked = resident(40);
  pool->allocate_scratch(30);
  pool->acquire(locked, Access::read);
  try {
    pool->allocate_scratch(50);
    FAIL();
  } catch (const OutOfDeviceMemory& error) {
    EXPECT_EQ(error.requested_bytes(), 50);
    EXPECT_EQ(error.state().scratch.bytes, 30);
    EXPECT_STREQ(error.what(),
                 "out_of_memory: the device has no room for 50 bytes, even after eviction\n"
                 "                 objects   blocks          bytes\n"
                 "locked                 1        1             40\n"
                 "unlocked dirty         0        0              0\n"
                 "unlocked clean         0        0              0\n"
                 "cached                 0        0              0\n"
                 "scratch                1        1             30\n"
                 "total                  2        2             70\n"
                 "shadow store: 0 of 0 bytes used, by 0 objects\n"
                 "device: 30 of 100 bytes free\n");
  }
  EXPECT_EQ(*pool->read(dirty), row_of({1, 2}));
  EXPECT_EQ(calls_for(20), "+20");
}

}  // namespace
}  // namespace memtally
