#include "collect/annotations/counter_tracker.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "wire/counter_events.hpp"

namespace memtally::collect {
namespace {

class CounterTrackerTest : public testing::Test {
 protected:
  template <class Message>
  void send(const Message& message) {
    wire::with_encoded(message, [this](wire::Words words) { tracker.on_event({Message::kKind, words}); });
  }
  void send_delta(std::string_view name, int64_t raw, double multiplier = 1, uint64_t time_ns = 0) {
    send(wire::CounterChanged{time_ns, "io", name, "", "", false, 0, true, multiplier, raw});
  }
  capture::Process filled(capture::Ending ending = capture::Ending::exited) const {
    capture::Process process{.ending = ending};
    tracker.fill(process);
    return process;
  }

  CounterTracker tracker{RunClock{1000}};
};

TEST_F(CounterTrackerTest, GivesADeltasTotalAndALevelsLastValuePerCore) {
  send_delta("read", 3, 0.5, 1010);
  send_delta("read", 4, 0.5, 1020);
  for (const int value : {9, 8, 7})
    send(wire::CounterChanged{1030, "io", "depth", "Queued", "items", true, value % 2U, false, 2, value});

  const capture::Process process = filled();
  ASSERT_EQ(process.counters.size(), 3);
  const capture::Counter& total = process.counters[0];
  EXPECT_EQ(total.value, 3.5);
  ASSERT_EQ(total.samples.size(), 2);
  EXPECT_EQ(total.samples[0].time_ns, 10);
  EXPECT_EQ(total.samples[0].value, 1.5);
  EXPECT_FALSE(total.core);
  EXPECT_EQ(process.counters[1].core, 1);
  EXPECT_EQ(process.counters[1].value, 14);
  EXPECT_EQ(process.counters[2].value, 16);
  EXPECT_EQ(process.counters[2].units, "items");
  EXPECT_TRUE(process.warnings.empty());
}

TEST_F(CounterTrackerTest, ThinsSamplesEvenlyAndKeepsTheTotalExact) {
  constexpr int kReadings = 50'000;
  for (int i = 1; i <= kReadings; ++i) send_delta("bytes", 1, 0.1, 1000 + i * 1000ULL);
  const capture::Counter counter = filled().counters.at(0);
  EXPECT_EQ(counter.value, kReadings * 0.1);
  EXPECT_LE(counter.samples.size(), CounterSeries::kSampleBudget + 2);
  EXPECT_GE(counter.samples.size(), CounterSeries::kSampleBudget / 2);
  EXPECT_LT(counter.samples.front().time_ns, 10'000);
  EXPECT_EQ(counter.samples.back().value, counter.value);
}

TEST_F(CounterTrackerTest, SumsPastSixtyFourBitsAndAcrossMultipliers) {
  send_delta("big", INT64_MAX);
  send_delta("big", INT64_MAX);
  send_delta("mixed", 1, 1000);
  send_delta("mixed", 5);
  EXPECT_EQ(filled().counters.at(0).value, 0x1p64);
  EXPECT_EQ(filled().counters.at(1).value, 1005);
}

TEST_F(CounterTrackerTest, CountsWhatItDrops) {
  send_delta("", 1);
  send_delta("nan", 1, NAN);
  send_delta("overflow", 1000, 1e308);
  std::string name(4000, 'x');
  for (int i = 0; i < 5000; ++i) send_delta(name.replace(0, 5, std::to_string(10000 + i)), 1);
  tracker.on_event({wire::kind_in(wire::Family::counter, 200)});

  const capture::Process process = filled();
  EXPECT_EQ(process.counters.size(), CounterSeries::kMaxTextBytes / 4002);
  ASSERT_EQ(process.warnings.size(), 3);
  EXPECT_TRUE(process.warnings[0].starts_with(std::to_string(5000 - process.counters.size()) + " counter"));
  EXPECT_TRUE(process.warnings[1].starts_with("3 counter readings"));
  EXPECT_TRUE(process.warnings[2].starts_with("1 counter events"));
}

TEST_F(CounterTrackerTest, WarnsOfMissingFinalValuesOnlyOnceTheProcessIsOver) {
  send(wire::CounterSender{true});
  EXPECT_TRUE(filled(capture::Ending::running).warnings.empty());
  EXPECT_EQ(filled(capture::Ending::signalled).warnings.size(), 1);
  send(wire::CounterSender{false});
  EXPECT_TRUE(filled().warnings.empty());
}

TEST_F(CounterTrackerTest, GarbageGivesOnlyFiniteValuesInOrderOfTime) {
  std::mt19937_64 random(1);
  for (int i = 0; i < 5000; ++i) {
    std::vector<uint64_t> words(random() % 16);
    for (uint64_t& word : words) word = random() % 3 ? random() % 3 : random();
    tracker.on_event({wire::CounterChanged::kKind, words});
  }
  const capture::Process process = filled();
  ASSERT_FALSE(process.counters.empty());
  for (const capture::Counter& counter : process.counters) {
    EXPECT_TRUE(std::isfinite(counter.value));
    EXPECT_TRUE(std::is_sorted(counter.samples.begin(), counter.samples.end(),
                               [](auto a, auto b) { return a.time_ns < b.time_ns; }));
  }
}

}  // namespace
}  // namespace memtally::collect
