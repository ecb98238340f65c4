// Every part at once, from several threads. The thread sanitizer runs this too.
#include <atomic>
#include <thread>

#include "memtally/counter_registry.hpp"
#include "memtally/device_statistics.hpp"
#include "memtally/instrument.hpp"
#include "memtally/memory_snapshot.hpp"
#include "support.hpp"

namespace {

TEST(Threads, AllPartsAddUpWhileTheyAreWrittenAndRead) {
  using namespace memtally;
  constexpr uint64_t kThreads = 4, kRounds = 300, kEvents = kThreads * kRounds;
  StackTree tree;
  BufferLog log;
  log.enable();
  log.set_max_history(50);
  OperationProfile profile(OperationProfile::Mode::all), often_reset(OperationProfile::Mode::all);
  DeviceStatistics device;
  CounterRegistry registry;
  registry.add_category("test");
  const Counter counter =
      registry.add_counter({.category = "test", .name = "rounds", .description = "Rounds"});
  std::atomic<uint64_t> heard = 0;
  profile.add_listener([&](auto...) { ++heard; });
  const TrackedPool pool(log, {.bytes = 1000});

  const auto read_everything = [&] {
    EXPECT_GT(MemorySnapshot::capture().rss_bytes, 0);
    EXPECT_LE(tree.unique_branches(), 1);
    EXPECT_LE(log.leak_report().total_weight(), 8 * kThreads);
    EXPECT_LE(profile.figures().total_calls, kEvents);
    EXPECT_LE(profile.method_tree().unique_branches(), 1);
    EXPECT_LE(device.counters().to_device_count, kEvents);
    EXPECT_LE(registry.read_all().at(0).values.at(0), kEvents);
    often_reset.remove_listener(often_reset.add_listener([](auto...) {}));
    often_reset.reset();
  };
  const auto work = [&] {
    for (uint64_t round = 0; round < kRounds; ++round) {
      const OperationScope scope(profile, "op"), other(often_reset, "op");
      TrackedBuffer buffer(log, {.bytes = 8, .pool = pool.id()});
      buffer.add_reference(round);
      buffer.remove_reference(round);
      tree.record(2);
      profile.record_cause("cause");
      device.record({.kind = DeviceEvent::Kind::upload, .bytes = 8});
      counter.increment();
      if (round % 30 == 0) read_everything();
    }
  };
  std::vector<std::thread> threads(kThreads);
  for (auto& thread : threads) thread = std::thread(work);
  for (auto& thread : threads) thread.join();

  EXPECT_EQ(tree.nodes().at(0).weight, 2 * kEvents);
  EXPECT_EQ(log.destroyed().bytes, 8 * kEvents);
  EXPECT_EQ(log.anomaly_count() + log.pools().at(0).used_bytes, 0);
  EXPECT_EQ(profile.figures().name_pairs.at(0).count, kEvents - kThreads);
  EXPECT_EQ(profile.named_trees().at("cause").total_events(), kEvents);
  EXPECT_EQ(heard, kEvents);
  EXPECT_EQ(device.counters().to_device_bytes, 8 * kEvents);
  EXPECT_EQ(counter.read(), kEvents);
}

}  // namespace
