#include "collect/looks/look_rule.hpp"

#include <gmock/gmock.h>

#include <vector>

namespace memtally::collect {
namespace {

/// The MiB that are live at each look, for a process that has these MiB live at intervals of 10 ms.
std::vector<uint64_t> looks_at(const std::vector<uint64_t>& course, double scarcity = 1) {
  LookRule rule;
  std::vector<uint64_t> looks;
  for (uint64_t now_ns = 0; const uint64_t live : course) {
    rule.observe(now_ns += 10 * kMillisecond, live << 20);
    if (!rule.wants_look(now_ns, scarcity)) continue;
    looks.push_back(live);
    rule.on_look(rule.height());
    rule.on_resumed(now_ns, 0);
  }
  return looks;
}

/// Each step rises by 200 MiB and falls again, and keeps `kept` of that.
std::vector<uint64_t> training_steps(uint64_t steps, uint64_t kept) {
  std::vector<uint64_t> course;
  for (uint64_t step = 0; step < steps; ++step) {
    for (uint64_t rise = 0; rise <= 200; rise += 10) course.push_back(1000 + step * kept + rise);
  }
  return course;
}

TEST(LookRule, AProcessThatStaysLevelIsLookedAtOnceMore) {
  std::vector<uint64_t> course(1000, 95);
  course[0] = 100;
  EXPECT_THAT(looks_at(course), testing::ElementsAre(100, 95));
  EXPECT_THAT(looks_at(std::vector<uint64_t>(1000, 0)), testing::IsEmpty());
}

TEST(LookRule, AHealthyLoopIsLeftInPeaceAfterItsFirstSteps) {
  EXPECT_EQ(looks_at(training_steps(100, 0)), looks_at(training_steps(3, 0)));
}

TEST(LookRule, ALoopThatLeaksIsLookedAtInEachStep) {
  for (uint64_t steps = 2; steps < 6; ++steps)
    EXPECT_GT(looks_at(training_steps(steps + 1, 30)).size(), looks_at(training_steps(steps, 30)).size());
}

TEST(LookRule, TheLastLookIsNearThePeakUnlessTheBudgetIsUsedUp) {
  std::vector<uint64_t> course;
  for (uint64_t live = 1; live <= 4000; ++live) course.push_back(live);
  EXPECT_GE(looks_at(course).back(), 3800U);
  EXPECT_LT(looks_at(course, 16).size(), looks_at(course).size() / 8);
}

}  // namespace
}  // namespace memtally::collect
