#include "memtally/periodic_capture.hpp"

#include <gtest/gtest.h>

#include <atomic>
#include <condition_variable>
#include <mutex>

#include "error_code.hpp"

namespace memtally {
namespace {

using SampledValues = std::vector<std::pair<CounterUid, int64_t>>;

/// Time moves only when a test says so.
class Capture : public testing::Test {
 protected:
  static constexpr uint64_t kMs = 1'000'000;

  Capture() {
    registry.add_category("io");
    registry.add_counter({"io", "total", "UID 0"});
    registry.add_counter({"io", "level", "UID 1", "", CounterClass::absolute});
  }

  /// Moves the clock, and waits for the tick that is then due.
  CounterSample tick_at(uint64_t time_ns) {
    std::unique_lock lock(mutex);
    const size_t before = samples.size();
    now = time_ns;
    arrived.wait(lock, [&] { return samples.size() > before; });
    return samples.back();
  }

  CounterRegistry registry;
  std::atomic<uint64_t> now{0};
  std::mutex mutex;
  std::condition_variable arrived;
  std::vector<CounterSample> samples;
  PeriodicCapture capture{registry,
                          [this](const CounterSample& sample) {
                            const std::lock_guard lock(mutex);
                            samples.push_back(sample);
                            arrived.notify_all();
                          },
                          {.clock = Clock([this] { return now.load(); })}};
};

TEST_F(Capture, DropsUnknownAndRepeatedUidsAndRaisesAShortPeriod) {
  EXPECT_EQ(capture.select({1, {1, 9, 0, 1}}), (CounterSelection{10'000, {1, 0}}));
  EXPECT_EQ(capture.select({10'001, {0}}), (CounterSelection{10'001, {0}}));
  PeriodicCapture fast(registry, [](const CounterSample&) {}, {.min_period_us = 500});
  EXPECT_EQ(fast.select({1, {0}}).period_us, 500);
}

TEST_F(Capture, ASetLimitsCountersNotCores) {
  const uint16_t set = registry.add_set("registers", 2);
  registry.add_category("gpu", 0, set);
  registry.add_counter({.category = "io", .name = "a", .description = "UIDs 2, 3", .set = set, .cores = 2});
  registry.add_counter({.category = "io", .name = "b", .description = "UID 4", .set = set});
  registry.add_counter({"gpu", "c", "UID 5, in its category's set"});
  EXPECT_EQ(capture.select({1, {2, 4, 5, 3, 0}}).uids, (std::vector<CounterUid>{2, 4, 3, 0}));
  EXPECT_EQ(capture.select({1, {5, 4, 3}}).uids, (std::vector<CounterUid>{5, 4}));
}

TEST_F(Capture, NoPeriodOrNoCountersStopsItWithALastSample) {
  for (const CounterSelection& nothing : {CounterSelection{0, {0}}, {20'000, {}}, {20'000, {9}}}) {
    capture.select({1, {0}});
    registry.counter(0).add(4);
    EXPECT_EQ(capture.select(nothing), CounterSelection{});
    capture.stop();
    ASSERT_EQ(samples.size(), 1);
    EXPECT_EQ(std::exchange(samples, {})[0].values, (SampledValues{{0, 4}}));
  }
}

TEST_F(Capture, DeltasSumToTheTotalAcrossSelectionsAndDisturbNobody) {
  registry.counter(0).add(5);
  registry.counter(1).set(70);
  capture.select({1, {0, 1}});
  EXPECT_EQ(tick_at(10 * kMs).values, (SampledValues{{0, 5}, {1, 70}}));
  registry.counter(0).subtract(2);
  EXPECT_EQ(tick_at(20 * kMs).values, (SampledValues{{0, -2}, {1, 70}}));
  capture.select({1, {1}});
  registry.counter(0).add(8);
  capture.select({1, {0}});
  EXPECT_EQ(tick_at(30 * kMs).values, (SampledValues{{0, 8}}));
  EXPECT_EQ(registry.counter(0).read(), 11);
}

TEST_F(Capture, TicksKeepToFixedDeadlinesAndSkipMissedOnes) {
  capture.select({10'000, {0}});
  // Sleeping a period after each sample would put the second at 23 ms.
  for (const uint64_t ms : {13, 20, 57, 60}) EXPECT_EQ(tick_at(ms * kMs).time_ns, ms * kMs);
  capture.stop();
  EXPECT_EQ(samples.size(), 5);
}

TEST_F(Capture, AUidThatIsReusedAfterClearStartsFromZero) {
  registry.counter(0).add(100);
  capture.select({1, {0}});
  capture.stop();
  registry.clear();
  registry.add_category("io");
  registry.add_counter({"io", "new", "UID 0"}).add(1);
  capture.select({1, {0}});
  EXPECT_EQ(tick_at(10 * kMs).values, (SampledValues{{0, 1}}));
}

TEST_F(Capture, NeedsASink) { EXPECT_OUTCOME(PeriodicCapture(registry, nullptr).stop(), "invalid_argument"); }

}  // namespace
}  // namespace memtally
