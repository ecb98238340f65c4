#include "memtally/device_statistics.hpp"

#include <gtest/gtest.h>

#include <locale>
#include <random>
#include <thread>

#include "memtally/error.hpp"

namespace memtally {
namespace {

using Kind = DeviceEvent::Kind;
constexpr uint64_t kMs = 1'000'000;
constexpr int kKinds = static_cast<int>(Kind::sparse_format) + 1;

/// One event of each kind, with every detail that it can have. Kind number n takes n + 1 milliseconds.
void record_every_kind(DeviceStatistics& statistics) {
  for (int number = 0; number < kKinds; ++number) {
    const auto kind = static_cast<Kind>(number);
    const bool evicts = kind == Kind::eviction;
    const bool copies = evicts || kind == Kind::upload || kind == Kind::download;
    statistics.record(
        {kind, (number + 1) * kMs, 64, "gemm", 0, copies, copies, evicts, evicts ? 5 * kMs : 0});
  }
}

TEST(DeviceStatistics, EveryCounterMovesAndEachHasItsOwnName) {
  DeviceStatistics statistics;
  record_every_kind(statistics);
  std::map<std::string_view, uint64_t> by_name;
  for (const auto& [name, value] : statistics.counters().named()) {
    EXPECT_NE(value, 0U) << name;
    EXPECT_TRUE(by_name.emplace(name, value).second) << name;
  }
  EXPECT_EQ(by_name["alloc_count"], 2U);
  EXPECT_EQ(by_name["alloc_bytes"], 64U) << "a failed attempt adds to no total";
  EXPECT_EQ(by_name["from_device_count"], 1U) << "an eviction is not a download";
  EXPECT_EQ(by_name["evict_copy_time"], 5 * kMs);
}

TEST(DeviceStatistics, PartsNeverExceedWholesAndBlocksBalance) {
  std::mt19937 random(1);
  DeviceStatistics statistics;
  std::vector<uint64_t> blocks;
  uint64_t held = 0, peak = 0;
  for (int i = 0; i < 3000; ++i) {
    DeviceEvent event{static_cast<Kind>(random() % kKinds), random() % 1000, random() % 1000};
    if (event.kind == Kind::allocation) {
      blocks.push_back(event.bytes);
      peak = std::max(peak, held += event.bytes);
    } else if (event.kind == Kind::free) {
      if (blocks.empty()) continue;
      held -= event.bytes = blocks.back();
      blocks.pop_back();
    } else if (event.kind == Kind::eviction) {
      event.by_size = random() % 2;
      event.copy_time_ns = event.time_ns / 2;
    }
    if (event.kind == Kind::eviction || event.kind == Kind::upload || event.kind == Kind::download) {
      event.shadow = random() % 2;
      event.converted = random() % 2;
    }
    statistics.record(event);

    const DeviceCounters c = statistics.counters();
    ASSERT_EQ(c.alloc_count, c.alloc_success_count + c.alloc_failed_count);
    ASSERT_EQ(c.alloc_time, c.alloc_success_time + c.alloc_failed_time);
    ASSERT_EQ(c.alloc_success_count - c.free_count, blocks.size());
    ASSERT_EQ(c.alloc_bytes - c.free_bytes, held);
    ASSERT_EQ(c.peak_bytes, peak);
    for (const auto& [part, whole] : {std::pair{c.library_init_time, c.device_init_time},
                                      {c.shadow_to_device_time, c.to_device_time},
                                      {c.shadow_to_host_count, c.from_device_count},
                                      {c.shadow_to_host_bytes, c.from_device_bytes},
                                      {c.double_to_float_count, c.to_device_count},
                                      {c.float_to_double_time, c.from_device_time + c.evict_time},
                                      {c.device_to_shadow_count, c.evict_count},
                                      {c.evict_by_size_time, c.evict_time},
                                      {c.evict_copy_time, c.evict_time}})
      ASSERT_LE(part, whole);
  }
}

TEST(DeviceStatistics, SummaryHasEightLinesInAnyLocale) {
  struct DecimalComma : std::numpunct<char> {
    char do_decimal_point() const override { return ','; }
  };
  DeviceStatistics statistics;
  record_every_kind(statistics);
  const std::locale before = std::locale::global(std::locale(std::locale::classic(), new DecimalComma));
  const std::string summary = statistics.figures().summary();
  std::locale::global(before);
  EXPECT_EQ(summary, R"(Start-up time:    device 0.003s, libraries 0.002s
Operations run:   1
Memory time:      allocate 0.009s [success 0.004s, failed 0.005s], free 0.008s, zero 0.009s
Memory count:     allocate 2 [success 1, failed 1, reuse 1], free 1, zero 1
Transfer time:    upload 0.010s [narrowing 0.010s, from shadow 0.010s], download 0.011s [widening 0.016s, from shadow 0.011s], evict 0.014s [to shadow 0.005s, by size 0.014s]
Transfer count:   upload 1 [narrowing 1, from shadow 1], download 1 [widening 2, from shadow 1], evict 1 [to shadow 1, by size 1]
Conversion time:  sparse format 0.019s, sparse to dense 0.017s, dense to sparse 0.018s
Conversion count: sparse format 1, sparse to dense 1, dense to sparse 1
)");
}

TEST(DeviceStatistics, PhasesAreListedCostliestFirstThenByName) {
  DeviceStatistics statistics;
  for (int i = 0; i < 3; ++i) statistics.record({Kind::upload, 4 * kMs, 8, "gemm"});
  statistics.record({Kind::free, kMs, 8, "gemm"});
  statistics.record({Kind::free, kMs, 8, "relu"});
  statistics.record_phase("gemm", "compile", kMs);
  statistics.record_phase("gemm", "wait", 5'000'000 * kMs);
  const DeviceFigures figures = statistics.figures();
  EXPECT_EQ(figures.phase_text("gemm"),
            "wait[5000.000s,1], upload[0.012s,3], compile[0.001s,1], free[0.001s,1]");
  EXPECT_EQ(figures.phase_text("unknown"), "");
}

TEST(DeviceStatistics, ResettingPhaseTimersLeavesTheRest) {
  DeviceStatistics statistics;
  record_every_kind(statistics);
  const DeviceFigures before = statistics.figures();
  statistics.reset_phase_timers();
  EXPECT_TRUE(statistics.figures().phases.empty());
  EXPECT_EQ(statistics.counters(), before.counters);
  EXPECT_EQ(statistics.figures().operations, before.operations);
}

TEST(DeviceStatistics, ResetClearsEverythingButWhatIsHeld) {
  DeviceStatistics statistics;
  record_every_kind(statistics);
  statistics.record({Kind::allocation, 0, 100});
  statistics.reset();
  EXPECT_EQ(statistics.counters(), DeviceCounters{});
  EXPECT_EQ(statistics.figures().phase_text("gemm"), "");
  EXPECT_EQ(statistics.figures().heavy_hitters(), "-");
  statistics.record({Kind::allocation, 0, 1});
  EXPECT_EQ(statistics.counters().peak_bytes, 101U);
}

TEST(DeviceStatistics, HeavyHittersAreRankedAndWrapped) {
  DeviceStatistics statistics;
  statistics.record({Kind::operation, 2 * kMs, 0, "relu"});
  statistics.record({Kind::operation, kMs, 0, "add"});
  statistics.record({Kind::operation, kMs, 0, "add"});
  statistics.record({Kind::operation, 12'345 * kMs, 0, "a_name_of_more_than_thirty_chäracters"});
  statistics.record({Kind::upload, 3 * kMs, 8, "add"});
  const DeviceFigures figures = statistics.figures();
  EXPECT_EQ(figures.heavy_hitters(10, true), R"(#  Operation                       Seconds  Calls  Phases
1  a_name_of_more_than_thirty_chä   12.345      1
   racters
2  add                               0.002      2  upload[0.003s,1]
3  relu                              0.002      1
)");
  EXPECT_EQ(figures.heavy_hitters(2).find("relu"), std::string::npos);
  EXPECT_EQ(figures.heavy_hitters().find("upload"), std::string::npos);
  EXPECT_EQ(figures.heavy_hitters(0), "-");
}

TEST(DeviceStatistics, DevicesAreSummedOnDemand) {
  DeviceStatistics first("gpu0"), second("gpu1"), both;
  for (DeviceStatistics* statistics : {&first, &second, &both, &both}) record_every_kind(*statistics);
  DeviceFigures sum = first.figures();
  sum += second.figures();
  DeviceFigures expected = both.figures();
  expected.counters.peak_bytes = 128;
  EXPECT_EQ(sum.counters, expected.counters);
  EXPECT_EQ(sum.operations, expected.operations);
  EXPECT_EQ(sum.phases, expected.phases);
}

TEST(DeviceStatistics, OperationCountCanBeSet) {
  DeviceStatistics statistics;
  statistics.set_executed_op_count(41);
  statistics.record({Kind::operation});
  EXPECT_EQ(statistics.counters().executed_op_count, 42U);
}

TEST(DeviceStatistics, RejectedCallsChangeNothing) {
  DeviceStatistics statistics;
  EXPECT_THROW(statistics.record({.kind = Kind::free, .shadow = true}), Error);
  EXPECT_THROW(statistics.record({.kind = Kind::upload, .by_size = true}), Error);
  EXPECT_THROW(statistics.record({.kind = Kind::eviction, .time_ns = 1, .copy_time_ns = 2}), Error);
  EXPECT_THROW(statistics.record({.kind = static_cast<Kind>(kKinds)}), Error);
  EXPECT_THROW(statistics.record_phase("gemm", "", 1), Error);
  EXPECT_EQ(statistics.counters(), DeviceCounters{});
  EXPECT_TRUE(statistics.figures().phases.empty());
}

TEST(DeviceStatistics, ThreadsLoseNothing) {
  DeviceStatistics statistics;
  const auto work = [&] {
    for (int i = 0; i < 1000; ++i) statistics.record({Kind::upload, 1, 2, "gemm"});
  };
  std::thread other(work);
  work();
  other.join();
  EXPECT_EQ(statistics.counters().to_device_bytes, 4000U);
  EXPECT_EQ(statistics.figures().phase_text("gemm"), "upload[0.000s,2000]");
}

}  // namespace
}  // namespace memtally
