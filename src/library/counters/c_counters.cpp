// The C API's counters, and the registry that holds them.
#include <array>
#include <cstdio>
#include <map>
#include <mutex>

#include "library/counters/counter_value.hpp"
#include "memtally/counter_registry.hpp"
#include "memtally/instrument.hpp"
#include "memtally/memtally.h"

struct memtally_counter {
  memtally::Counter value;
};

namespace memtally {

CounterRegistry& default_counters() {
  static auto* const registry = new CounterRegistry;
  return *registry;
}

namespace {

constinit thread_local std::array<char, 256> c_counter_error{};

CounterSpec spec_from(const memtally_counter_info& info) {
  const char* const name = info.name ? info.name : "";
  return {.category = info.category ? info.category : "",
          .name = name,
          .description = info.description ? info.description : name,
          .units = info.units ? info.units : "",
          .counter_class = info.is_absolute ? CounterClass::absolute : CounterClass::delta,
          .multiplier = info.multiplier == 0 ? 1 : info.multiplier};
}

Counter find_or_add(const CounterSpec& spec) {
  CounterRegistry& registry = default_counters();
  const auto known = registry.find_counter(spec.category, spec.name);
  if (known && known->spec.counter_class == spec.counter_class) return registry.counter(known->first_uid);
  try {
    return registry.add_counter(spec);
  } catch (const Error& error) {
    // Only a counter that is otherwise valid gets this far, so a rejected call adds no category.
    if (error.code() != ErrorCode::unknown_category) throw;
  }
  registry.add_category(spec.category);
  return registry.add_counter(spec);
}

memtally_counter* handle_for(const CounterSpec& spec) {
  static std::mutex mutex;
  // A UID comes round again if the registry is cleared, and the older handle must stay valid.
  static auto* const handles = new std::multimap<CounterUid, memtally_counter>;
  const std::lock_guard lock(mutex);
  const Counter counter = find_or_add(spec);
  for (auto [handle, end] = handles->equal_range(counter.uid()); handle != end; ++handle) {
    if (detail::CounterValue::same(handle->second.value, counter)) return &handle->second;
  }
  return &handles->emplace(counter.uid(), memtally_counter{counter})->second;
}

}  // namespace
}  // namespace memtally

memtally_counter* memtally_counter_register(const memtally_counter_info* info) {
  auto& error_text = memtally::c_counter_error;
  error_text[0] = '\0';
  try {
    return memtally::handle_for(memtally::spec_from(info ? *info : memtally_counter_info{}));
  } catch (const std::exception& error) {
    std::snprintf(error_text.data(), error_text.size(), "%s", error.what());
    return nullptr;
  }
}

const char* memtally_counter_error() { return memtally::c_counter_error.data(); }

void memtally_counter_add(memtally_counter* counter, int64_t amount) {
  if (counter) counter->value.add(amount);
}

void memtally_counter_set(memtally_counter* counter, int64_t value) {
  if (counter) counter->value.set(value);
}

int64_t memtally_counter_read(const memtally_counter* counter) { return counter ? counter->value.read() : 0; }
