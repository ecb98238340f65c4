#include "memtally/standard_counters.hpp"

#include <fmt/format.h>

#include <bit>

#include "library/counters/counter_value.hpp"
#include "memtally/memory_snapshot.hpp"

namespace memtally {
namespace {

/// Registers the category and its counters, from `first_uid` on. It checks what it can first.
std::vector<Counter> add_counter_group(CounterRegistry& registry, std::string_view category,
                                       std::vector<CounterSpec> specs,
                                       std::optional<CounterUid> first_uid = std::nullopt) {
  size_t next_uid = 0;
  for (const CounterInfo& info : registry.counters()) {
    next_uid = std::max<size_t>(next_uid, info.last_uid + 1);
    if (first_uid && info.last_uid >= *first_uid && info.first_uid < *first_uid + specs.size())
      throw Error(ErrorCode::uid_in_use,
                  fmt::format("{:?} has a UID that the category {:?} needs", info.spec.name, category));
  }
  if (!first_uid && next_uid + specs.size() > UINT16_MAX)
    throw Error(ErrorCode::uid_overflow, fmt::format("there are no {} UIDs left", specs.size()));

  registry.add_category(category);
  std::vector<Counter> counters;
  for (CounterSpec& spec : specs) {
    spec.category = category;
    if (first_uid) spec.first_uid = *first_uid + counters.size();
    counters.push_back(registry.add_counter(spec));
  }
  return counters;
}

CounterSpec device_counter_spec(std::string_view name) {
  CounterSpec spec{.name = std::string(name), .description = fmt::format("The device's {}", name)};
  if (name.ends_with("_bytes")) spec.units = "bytes";
  if (name.ends_with("_time")) {
    spec.units = "seconds";
    spec.multiplier = 1e-9;
  }
  if (name == "peak_bytes") spec.counter_class = CounterClass::absolute;
  return spec;
}

}  // namespace

RuntimeCounters add_runtime_counters(CounterRegistry& registry, std::string_view category) {
  const std::vector<Counter> added =
      add_counter_group(registry, category,
                        {{"", "network_loads", "Networks loaded", "networks"},
                         {"", "network_unloads", "Networks unloaded", "networks"},
                         {"", "backends_registered", "Backends registered", "backends"},
                         {"", "backends_unregistered", "Backends unregistered", "backends"},
                         {"", "inferences_run", "Inferences run", "inferences"}},
                        0);
  return {added[0], added[1], added[2], added[3], added[4]};
}

PublishedCounters::~PublishedCounters() {
  for (const Counter& counter : counters_) {
    counter.read();
    detail::CounterValue::of(counter).set_source(nullptr);
  }
}

PublishedCounters publish_memory(CounterRegistry& registry, std::string_view category) {
  constexpr uint64_t MemorySnapshot::*kFields[] = {&MemorySnapshot::rss_bytes, &MemorySnapshot::vm_bytes,
                                                   &MemorySnapshot::peak_rss_bytes};
  constexpr CounterClass kLevel = CounterClass::absolute;
  MemorySnapshot::capture();  // Throws now if it cannot be read, since a later failure is not reported.
  PublishedCounters published;
  published.counters_ =
      add_counter_group(registry, category,
                        {{"", "rss_bytes", "Resident memory", "bytes", kLevel},
                         {"", "vm_bytes", "Address space", "bytes", kLevel},
                         {"", "peak_rss_bytes", "The most that has been resident", "bytes", kLevel}});
  for (size_t i = 0; i < published.counters_.size(); ++i)
    detail::CounterValue::of(published.counters_[i]).set_source([field = kFields[i]] {
      return MemorySnapshot::capture().*field;
    });
  return published;
}

PublishedCounters publish_device_statistics(CounterRegistry& registry, const DeviceStatistics& statistics,
                                            std::string_view category) {
  std::vector<CounterSpec> specs;
  for (const auto& [name, value] : DeviceCounters{}.named()) specs.push_back(device_counter_spec(name));
  PublishedCounters published;
  published.counters_ = add_counter_group(registry, category, std::move(specs));
  // DeviceCounters is nothing but its counters, in the order of their names. Going through named() instead
  // would allocate on every read, which a capture would show as the program's doing.
  using Fields = std::array<uint64_t, sizeof(DeviceCounters) / sizeof(uint64_t)>;
  for (size_t i = 0; i < published.counters_.size(); ++i)
    detail::CounterValue::of(published.counters_[i]).set_source([&statistics, i] {
      return std::bit_cast<Fields>(statistics.counters()).at(i);
    });
  return published;
}

}  // namespace memtally
