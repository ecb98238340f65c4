#include "capture/model/cache_state.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <random>

namespace memtally::capture {
namespace {

using Action = CacheEvent::Action;

TEST(CacheState, PartsOfExpandableSegmentsMergeAndSplitAsTheirPagesDo) {
  constexpr uint64_t kPages = 40, kPage = 1024;
  std::mt19937 random(7);
  std::array<int, kPages + 1> pools{};  // 0 for a page that is not mapped, and 2 for a private one.
  CacheState state;
  for (int round = 0; round < 2000; ++round) {
    const uint64_t first = random() % kPages, count = 1 + random() % (kPages - first);
    const auto pool = static_cast<int>(random() % 3);
    std::fill_n(pools.begin() + first, count, pool);
    state.apply({.action = pool == 0 ? Action::segment_unmap : Action::segment_map,
                 .address = first * kPage,
                 .bytes = count * kPage,
                 .graph_pool = pool == 2 ? 1U : 0U});

    std::map<uint64_t, uint64_t> expected, found;
    for (uint64_t page = 0, begin = 0; page < kPages; ++page) {
      if (page == 0 || pools[page] != pools[page - 1]) begin = page;
      if (pools[page] != 0) expected[begin * kPage] += kPage;
    }
    for (const auto& [address, segment] : state.segments()) found[address] = segment.bytes;
    ASSERT_EQ(found, expected);
    ASSERT_EQ(state.parts(0).private_cache, std::ranges::count(pools, 2) * kPage);
  }
}

TEST(CacheState, ABlockThatWaitsIsNeitherATensorNorFree) {
  CacheState state;
  state.apply({Action::segment_alloc, 0, 10'000});
  state.apply({Action::alloc, 1000, 1024, 1000});
  state.apply({Action::alloc, 3000, 4096, 4096});
  state.apply({Action::free_later, 3000});
  CacheState replayed;
  for (const CacheEvent& event : state.as_events()) replayed.apply(event);
  const GpuParts parts = replayed.parts(10'000);
  EXPECT_EQ((std::array{parts.tensors, parts.rounding, parts.waiting, parts.cache}),
            (std::array<uint64_t, 4>{1000, 24, 4096, 4880}));
  EXPECT_EQ(replayed.largest_free_block(), 2904);
  replayed.apply({Action::wait_ended, 3000});
  EXPECT_EQ(replayed.largest_free_block(), 7976);
}

}  // namespace
}  // namespace memtally::capture
