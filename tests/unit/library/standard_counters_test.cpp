#include "memtally/standard_counters.hpp"

#include <gtest/gtest.h>

#include "error_code.hpp"

namespace memtally {
namespace {

TEST(StandardCounters, TheRuntimesFiveHaveFixedUids) {
  CounterRegistry registry;
  registry.add_category("own");
  registry.add_counter({.category = "own", .name = "early", .description = "Leaves room", .first_uid = 5});
  EXPECT_EQ(add_runtime_counters(registry).inferences_run.uid(), 4);
  std::string listing;
  for (CounterUid uid = 0; uid < 5; ++uid) {
    const CounterSpec spec = registry.find_counter(uid).value_or(CounterInfo{}).spec;
    listing += spec.name + ":" + spec.units + " ";
    EXPECT_TRUE(spec.counter_class == CounterClass::delta && spec.interpolation == Interpolation::linear &&
                spec.multiplier == 1);
  }
  EXPECT_EQ(listing,
            "network_loads:networks network_unloads:networks backends_registered:backends "
            "backends_unregistered:backends inferences_run:inferences ");
}

TEST(StandardCounters, ARejectedGroupAddsNothing) {
  CounterRegistry registry;
  registry.add_category("own");
  registry.add_counter(
      {.category = "own", .name = "wide", .description = "UIDs 4 to 65532", .cores = 65529, .first_uid = 4});
  EXPECT_OUTCOME(add_runtime_counters(registry), "uid_in_use");
  EXPECT_OUTCOME(const auto published = publish_memory(registry), "uid_overflow");
  EXPECT_EQ(registry.categories().size(), 1);
  EXPECT_EQ(registry.counter_count(), 1);
}

TEST(StandardCounters, MemoryIsPublishedAsLevels) {
  CounterRegistry registry;
  const PublishedCounters published = publish_memory(registry);
  const std::vector<CounterReading> readings = registry.read_all();
  ASSERT_EQ(readings.size(), 3);
  EXPECT_EQ(readings[0].info.spec.counter_class, CounterClass::absolute);
  EXPECT_GT(readings[0].values[0], 0);
  EXPECT_GT(readings[1].values[0], readings[0].values[0]);
}

TEST(StandardCounters, DeviceFiguresFollowTheirSourceAndOutliveIt) {
  CounterRegistry registry;
  DeviceCounters expected;
  {
    DeviceStatistics statistics;
    const PublishedCounters published = publish_device_statistics(registry, statistics);
    EXPECT_EQ(registry.counter(0).read(), 0);
    for (uint64_t kind = 0; kind <= static_cast<uint64_t>(DeviceEvent::Kind::sparse_format); ++kind)
      statistics.record({static_cast<DeviceEvent::Kind>(kind), 100 + kind, 1000 + kind});
    expected = statistics.counters();
  }
  std::vector<std::pair<std::string_view, uint64_t>> found;
  const std::vector<CounterReading> readings = registry.read_all();
  for (const CounterReading& reading : readings) {
    const CounterSpec& spec = reading.info.spec;
    found.emplace_back(spec.name, reading.values[0]);
    EXPECT_EQ(spec.counter_class == CounterClass::absolute, spec.name == "peak_bytes");
  }
  EXPECT_EQ(found, expected.named());
}

}  // namespace
}  // namespace memtally
