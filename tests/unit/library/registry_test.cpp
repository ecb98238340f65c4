#include <gtest/gtest.h>

#include <barrier>
#include <cmath>
#include <functional>
#include <thread>

#include "error_code.hpp"
#include "memtally/counter_registry.hpp"

namespace memtally {
namespace {

class Registry : public testing::Test {
 protected:
  Registry() { registry.add_category("io"); }

  Counter add(
      const std::string& name, const std::function<void(CounterSpec&)>& change = [](CounterSpec&) {}) {
    CounterSpec spec{"io", name, "Described"};
    change(spec);
    return registry.add_counter(spec);
  }
  Counter add_at(const std::string& name, CounterUid first_uid, uint16_t cores) {
    return add(name, [=](CounterSpec& spec) { spec.first_uid = first_uid, spec.cores = cores; });
  }

  CounterRegistry registry;
};

TEST_F(Registry, ChecksACategoryInOrder) {
  for (const char* name : {"", "a b", "MB/s", "caf\xc3\xa9"})
    EXPECT_OUTCOME(registry.add_category(name, 9, 9), "invalid_name");
  EXPECT_OUTCOME(registry.add_category("io", 9, 9), "duplicate_name");
  EXPECT_OUTCOME(registry.add_category("IO", 9, 9), "unknown_device");
  const uint16_t device = registry.add_device("gpu");
  EXPECT_OUTCOME(registry.add_category("IO", device, device), "unknown_set");
  EXPECT_EQ(registry.categories().size(), 1);
  EXPECT_OUTCOME(registry.add_category("IO", device), "accepted");
  EXPECT_OUTCOME(registry.add_category("3d_"), "accepted");
}

TEST_F(Registry, ChecksDevicesAndSetsInOrder) {
  for (const auto add_object : {&CounterRegistry::add_device, &CounterRegistry::add_set}) {
    const auto call = [&](std::string_view name, std::optional<std::string_view> parent) {
      return outcome_of([&] { (registry.*add_object)(name, 0, parent); });
    };
    EXPECT_EQ(call("first", "io"), "accepted");  // A device and a set may share a name.
    EXPECT_EQ(call("", ""), "invalid_name");
    EXPECT_EQ(call(std::string_view("a\0b", 3), ""), "invalid_name");
    EXPECT_EQ(call("a\x7f", ""), "invalid_name");
    EXPECT_EQ(call("first", ""), "duplicate_name");
    EXPECT_EQ(call("second", ""), "invalid_category");
    EXPECT_EQ(call("second", "net"), "unknown_category");
    EXPECT_EQ(call("second", "io"), "category_already_linked");
    EXPECT_EQ(call("second", std::nullopt), "accepted");
  }
  EXPECT_OUTCOME(registry.add_device("Mali G-76 ~"), "accepted");
  EXPECT_OUTCOME(registry.add_set("Mali G-76"), "invalid_name");
  // No rejected call took a UID.
  EXPECT_EQ(registry.categories()[0].device, 1);
  EXPECT_EQ(registry.categories()[0].set, 3);
  EXPECT_EQ(registry.devices().back().uid, 5);
}

TEST_F(Registry, ALinkMadeWithTheCategoryCannotBeReplaced) {
  registry.add_category("gpu", registry.add_device("mali"), registry.add_set("registers"));
  EXPECT_OUTCOME(registry.add_device("other", 0, "gpu"), "category_already_linked");
  EXPECT_OUTCOME(registry.add_set("other", 0, "gpu"), "category_already_linked");
}

// Starts with everything wrong and mends one thing at a time, so each error hides all the later ones.
TEST_F(Registry, ChecksACounterInOrder) {
  add_at("taken", 10, 2);
  CounterSpec spec{"a b", "", "\n", "MB/s", CounterClass{2}, Interpolation{2}, 0, 7, 7, 4, 65532};
  const std::pair<const char*, std::function<void()>> steps[] = {
      {"invalid_category", [&] { spec.category = ""; }},
      {"invalid_category", [&] { spec.category = "net"; }},
      {"invalid_class", [&] { spec.counter_class = CounterClass::absolute; }},
      {"invalid_interpolation", [&] { spec.interpolation = Interpolation::step; }},
      {"invalid_multiplier", [&] { spec.multiplier = NAN; }},
      {"invalid_multiplier", [&] { spec.multiplier = -INFINITY; }},
      {"invalid_multiplier", [&] { spec.multiplier = -0.5; }},
      {"invalid_name", [&] { spec.name = "tab\t"; }},
      {"invalid_name", [&] { spec.name = "taken"; }},
      {"invalid_description", [&] { spec.description = ""; }},
      {"invalid_description", [&] { spec.description = "Any text, even / and ~"; }},
      {"invalid_units", [&] { spec.units = "MB_s"; }},
      {"unknown_category", [&] { spec.category = "io"; }},
      {"duplicate_name", [&] { spec.name = "Taken"; }},
      {"unknown_set", [&] { spec.set = 0; }},
      {"unknown_device", [&] { spec.device = 0; }},
      {"uid_overflow", [&] { spec.first_uid = 7; }},
      {"uid_in_use", [&] { spec.first_uid = 11; }},
      {"uid_in_use", [&] { spec.first_uid = 9; }},
      {"uid_in_use", [&] { spec.first_uid = 6; }},
  };
  for (const auto& step : steps) {
    EXPECT_OUTCOME(registry.add_counter(spec), step.first);
    EXPECT_EQ(registry.uid_count(), 2);
    step.second();
  }
  EXPECT_EQ(registry.add_counter(spec).uid(), 6);
  registry.add_category("net");
  EXPECT_OUTCOME(registry.add_counter({"net", "taken", "Another category may repeat a name"}), "accepted");
}

TEST_F(Registry, AnErrorQuotesWhatWasGiven) {
  try {
    registry.add_category("a\nb");
    FAIL();
  } catch (const Error& error) {
    EXPECT_STREQ(error.what(),
                 R"(invalid_name: the category's name "a\nb" must be one or more of A-Z a-z 0-9 _)");
  }
}

TEST_F(Registry, DevicesAndSetsRunOutOfUidsTogether) {
  for (int uid = 1; uid <= 65535; ++uid)
    ASSERT_EQ(uid % 2 ? registry.add_device(std::to_string(uid)) : registry.add_set(std::to_string(uid)),
              uid);
  EXPECT_OUTCOME(registry.add_device("more", 0, "io"), "uid_overflow");
  EXPECT_OUTCOME(registry.add_set("more"), "uid_overflow");
  EXPECT_EQ(registry.categories()[0].device, 0);
  EXPECT_EQ(CounterRegistry().add_set("each_registry_has_its_own"), 1);
}

TEST_F(Registry, TheLastCounterUidIs65534) {
  EXPECT_EQ(add_at("last", 65531, 4).uid(), 65531);
  EXPECT_OUTCOME(add("next"), "uid_overflow");
  EXPECT_EQ(add_at("gap", 3, 0).uid(), 3);
}

TEST_F(Registry, CoresComeFromTheArgumentThenTheDeviceThenTheCategory) {
  add("none");
  registry.add_device("linked", 2, "io");
  const uint16_t own = registry.add_device("own", 4);
  add("category");
  add("device", [&](CounterSpec& spec) { spec.device = own, spec.first_uid = 10; });
  add("argument", [&](CounterSpec& spec) { spec.device = own, spec.cores = 3; });
  add("zero", [&](CounterSpec& spec) { spec.device = own, spec.cores = 0; });

  using Ranges = std::vector<std::array<int, 3>>;
  Ranges ranges;
  for (const CounterInfo& info : registry.counters())
    ranges.push_back({info.first_uid, info.last_uid, info.cores});
  EXPECT_EQ(ranges, (Ranges{{0, 0, 0}, {1, 2, 2}, {10, 13, 4}, {14, 16, 3}, {17, 17, 0}}));
  EXPECT_EQ(registry.counter_count(), 5);
  EXPECT_EQ(registry.uid_count(), 11);
}

TEST_F(Registry, LooksUpAndListsInOrderOfRegistration) {
  add_at("z", 10, 4);
  add_at("a", 0, 0);
  const uint16_t device = registry.add_device("gpu", 8);
  const uint16_t set = registry.add_set("registers", 2);
  std::string owners;
  for (CounterUid uid = 0; uid < 16; ++uid)
    owners += registry.find_counter(uid).value_or(CounterInfo{{"", "."}}).spec.name;
  EXPECT_EQ(owners, "a.........zzzz..");
  EXPECT_EQ(registry.find_counter("io", "z").value_or(CounterInfo{}).first_uid, 10);
  EXPECT_EQ(registry.find_device(device).value_or(CounterDevice{}).cores, 8);
  EXPECT_EQ(registry.find_set(set).value_or(CounterSet{}).count, 2);
  EXPECT_FALSE(registry.find_counter("io", "Z") || registry.find_category("IO") ||
               registry.find_device(set) || registry.find_set(device) || registry.find_device(0));
  EXPECT_EQ(registry.counters()[0].spec.name, "z");
}

TEST_F(Registry, ClearRestartsBothSequencesAndLeavesOldHandlesHarmless) {
  const Counter old = add("old");
  registry.add_device("gpu");
  registry.clear();
  EXPECT_TRUE(registry.categories().empty() && registry.devices().empty() && registry.counters().empty());
  registry.add_category("io");
  EXPECT_EQ(registry.add_set("first"), 1);
  const Counter fresh = add("old");
  old.add(5);
  EXPECT_EQ(fresh.uid(), 0);
  EXPECT_EQ(fresh.read(), 0);
}

TEST_F(Registry, MapsABackendsOwnIdsBothWaysCoreByCore) {
  const auto owned = [](const char* backend, uint16_t id) {
    return [=](CounterSpec& spec) { spec.backend = backend, spec.local_id = id, spec.cores = 2; };
  };
  add("runtime");
  add("a", owned("npu", 0));
  add("b", owned("gpu", 0));
  EXPECT_EQ(registry.global_uid({"npu", 1}), 2);
  EXPECT_EQ(registry.global_uid({"gpu", 1}), 4);
  EXPECT_EQ(registry.local_id(4), (LocalCounterId{"gpu", 1}));
  EXPECT_FALSE(registry.global_uid({"gpu", 2}) || registry.local_id(0) || registry.local_id(5));
  EXPECT_EQ(registry.counters()[1].spec.backend, "npu");
  EXPECT_OUTCOME(add("c", owned("npu", 1)), "uid_in_use");
  EXPECT_OUTCOME(add("c", owned("npu", 65535)), "uid_overflow");
  EXPECT_EQ(registry.uid_count(), 5);
}

TEST_F(Registry, EachUidHasA64BitValue) {
  const Counter first = add_at("wide", 0, 70);  // Over three pages.
  first.add(int64_t{1} << 40);
  first.subtract(2);
  first.increment();
  EXPECT_EQ(registry.counter(0).read(), (int64_t{1} << 40) - 1);
  first.set(INT64_MAX);
  first.increment();

  std::vector<int64_t> expected{INT64_MIN};
  for (CounterUid uid = 1; uid < 70; ++uid) registry.counter(uid).add(expected.emplace_back(-uid));
  EXPECT_EQ(registry.read_all().at(0).values, expected);
  EXPECT_OUTCOME(registry.counter(70), "unknown_counter");
}

TEST_F(Registry, NoAddIsLostAcrossThreadsThatComeAndGo) {
  constexpr int kThreads = 70;  // More than one row of lanes.
  const Counter counter = add("shared");
  for (int round = 1; round <= 2; ++round) {
    std::barrier all_alive(kThreads);
    std::vector<std::jthread> threads(kThreads);
    for (int i = 0; i < kThreads; ++i)
      threads[i] = std::jthread([&, i] {
        counter.increment();
        all_alive.arrive_and_wait();
        add(std::to_string(round * 1000 + i)).increment();
        for (int n = 1; n < 1000; ++n) counter.increment();
        EXPECT_GE(registry.counter(0).read(), 1000);
      });
    threads.clear();
    EXPECT_EQ(counter.read(), round * kThreads * 1000);
  }
  counter.set(3);
  EXPECT_EQ(counter.read(), 3);
}

TEST_F(Registry, LiveThreadsAddInCacheLinesOfTheirOwn) {
  static_assert(alignof(detail::CounterLane) % 64 == 0);
  const Counter counter = add("shared");
  counter.increment();
  const uint32_t own_lane = detail::thread_lane;
  EXPECT_NE(own_lane, detail::kNoLane);
  std::jthread([&] {
    counter.increment();
    EXPECT_NE(detail::thread_lane, own_lane);
    EXPECT_NE(detail::thread_lane, detail::kNoLane);
  }).join();
}

TEST_F(Registry, AddsFindTheirCounterAmongManyAndInARegistryMadeAnew) {
  for (int round = 0; round < 3; ++round) {
    CounterRegistry fresh;
    fresh.add_category("test");
    for (int i = 0; i < 100; ++i) fresh.add_counter({"test", std::to_string(i), "Adds"});
    for (int n = 0; n < 300; ++n) fresh.counter(n * 37 % 100).add(n * 37 % 100);
    for (int i = 0; i < 100; ++i) EXPECT_EQ(fresh.counter(i).read(), 3 * i);
  }
}

TEST_F(Registry, AThreadsLastDestructorMayStillAdd) {
  struct AddsLast {
    Counter counter;
    ~AddsLast() { counter.add(10); }
  };
  const Counter counter = add("late");
  std::jthread([&] {
    static thread_local const AddsLast last{counter};
    counter.increment();
  }).join();
  EXPECT_EQ(counter.read(), 11);
}

}  // namespace
}  // namespace memtally
