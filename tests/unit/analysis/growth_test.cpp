// The shapes that are growth, and those that only look like it.
#include "analysis/memory/growth.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <random>

#include "analysis/units.hpp"

namespace memtally::analysis {
namespace {

constexpr size_t kWindows = 60;
constexpr uint64_t kWindowNs = 1'000'000'000;
/// The mebibytes that a stack holds in each window.
using Shape = std::function<double(double)>;

capture::Process process_with(const std::vector<Shape>& shapes) {
  capture::Process process;
  capture::History& history = process.host.time_history;
  for (size_t window = 1; window <= kWindows; ++window) history.window_ends.push_back(window * kWindowNs);
  history.total_bytes.resize(kWindows);
  for (const Shape& shape : shapes) {
    auto& series = history.series.emplace_back();
    series.stack = static_cast<capture::StackId>(history.series.size());
    for (size_t window = 0; window < kWindows; ++window) {
      series.bytes.push_back(static_cast<uint64_t>(shape(static_cast<double>(window)) * kMiB));
      history.total_bytes[window] += series.bytes.back();
    }
  }
  return process;
}

double grown_mebibytes(const capture::Process& process) {
  uint64_t bytes = 0;
  for (const Growth& growth : find_growth(process, process.host)) bytes += growth.bytes;
  return static_cast<double>(bytes) / kMiB;
}

double grown_by(const std::vector<Shape>& shapes) { return grown_mebibytes(process_with(shapes)); }

double steady(double window) { return window; }

TEST(GrowthShapes, ALeakAfterALongWarmUpOnTheSameStack) {
  EXPECT_NEAR(grown_by({[](double w) { return 30 * std::min(w, 6.0) + w; }}), 40, 2);
}

TEST(GrowthShapes, ALeakThatOutlastsALargeTemporary) {
  EXPECT_EQ(grown_by({steady, [](double w) { return w >= 39 && w < 44 ? 200 : 0; }}), 59);
}

TEST(GrowthShapes, ALeakWithGarbageOnTheSameStack) {
  EXPECT_NEAR(grown_by({[](double w) { return w + 2 * std::fmod(w, 5); }}), 63, 5);
}

TEST(GrowthShapes, ALeakThroughManyStacks) {
  const Shape trickle = [](double w) { return w / 4096; };
  EXPECT_NEAR(grown_by(std::vector(4096, trickle)), 59, 1);
  EXPECT_EQ(grown_by(std::vector(16, trickle)), 0);
}

TEST(GrowthShapes, ALeakAfterTheLastStep) {
  capture::Process process = process_with({[](double w) { return std::max(0.0, w - 20); }});
  for (uint64_t step = 1; step <= 10; ++step) {
    process.steps.push_back({step, step * kWindowNs});
    process.host.step_history.window_ends.push_back(step);
    process.host.step_history.total_bytes.push_back(0);
  }
  EXPECT_EQ(grown_mebibytes(process), 39);
  EXPECT_EQ(find_growth(process, process.host).at(0).bytes_per_step, std::nullopt);
  process.steps.back().time_ns = 55 * kWindowNs;
  EXPECT_EQ(grown_mebibytes(process), 0) << "the ends of steps show that it does not last";
}

TEST(GrowthShapes, NotTheLastToothOfASaw) {
  for (const double tooth : {15, 24, 30})
    EXPECT_EQ(grown_by({[=](double w) { return std::fmod(w, tooth); }}), 0);
}

TEST(GrowthShapes, NorTheFirstIfAnotherFollows) {
  EXPECT_EQ(grown_by({[](double w) { return std::fmod(w, 43); }}), 0);
}

TEST(GrowthShapes, WhatIsFreedCountsOnlyIfTheProgramThenExits) {
  EXPECT_EQ(grown_by({[](double w) { return w < 43 ? w : 0; }}), 0);
  EXPECT_EQ(grown_by({[](double w) { return w < 53 ? w : 0; }}), 52);
}

TEST(GrowthShapes, ResidentMemoryThatNoRequestExplainsIsOfUnknownOrigin) {
  const auto with_resident = [](const Shape& requested) {
    capture::Process process = process_with({requested});
    capture::History::Series resident = process_with({steady}).host.time_history.series[0];
    process.host.time_history.series.push_back({{}, resident.bytes, capture::SeriesKind::anonymous});
    return find_growth(process, process.host);
  };
  const std::vector<Growth> unexplained = with_resident([](double) { return 5; });
  ASSERT_EQ(unexplained.size(), 1);
  EXPECT_EQ(std::tie(unexplained[0].kind, unexplained[0].bytes),
            std::tuple(capture::SeriesKind::anonymous, 59 * kMiB));
  ASSERT_EQ(with_resident(steady).size(), 1);
  EXPECT_EQ(with_resident(steady)[0].kind, capture::SeriesKind::blocks);
}

TEST(GrowthShapes, NotACacheThatLevelsOff) {
  for (const double pace : {3, 8, 15})
    EXPECT_EQ(grown_by({[=](double w) { return 100 * -std::expm1(-w / pace); }}), 0) << pace;
}

TEST(GrowthShapes, NotBlocksThatReplaceOthers) {
  const Shape replaced = [](double w) { return 60 - w; };
  EXPECT_EQ(grown_by({steady, replaced}), 0);
  EXPECT_EQ(grown_by({[](double w) { return 3 * w; }, replaced}), 177);
}

TEST(GrowthShapes, SeldomAFullCacheWhoseSizeWanders) {
  std::mt19937 random(1);
  int mistakes = 0;
  for (int run = 0; run < 200; ++run) {
    double offset = 0;
    const Shape cache = [&](double w) {
      offset = 0.7 * offset + static_cast<double>(random() % 1000) / 250 - 2;
      return std::min(1.0, w / 4) * (10 + offset);
    };
    mistakes += grown_by({cache}) > 0;
  }
  EXPECT_LE(mistakes, 2);
}

}  // namespace
}  // namespace memtally::analysis
