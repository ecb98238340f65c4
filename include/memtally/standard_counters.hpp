// Ready-made counters: a runtime's usual five, and the library's own figures.
//
// Each function registers a new category. If that breaks a rule of the registry, it throws and adds nothing.
#pragma once

#include <string_view>
#include <vector>

#include "memtally/abi.hpp"
#include "memtally/counter_registry.hpp"
#include "memtally/device_statistics.hpp"

namespace memtally {

/// Running totals with the UIDs 0 to 4, in this order. Arm NN gives its own the same ones.
struct MEMTALLY_ABI_STD RuntimeCounters {
  Counter network_loads;          ///< In networks.
  Counter network_unloads;        ///< In networks.
  Counter backends_registered;    ///< In backends.
  Counter backends_unregistered;  ///< In backends.
  Counter inferences_run;         ///< In inferences.
};

/// Call it before adding other counters, or leave those UIDs free.
RuntimeCounters add_runtime_counters(CounterRegistry& registry, std::string_view category = "runtime");

/// While this lives, some counters take their values from a source each time they are read. Afterwards they
/// keep their last. It may outlive the registry, but not the source.
class MEMTALLY_ABI_CONTAINER PublishedCounters {
 public:
  /// Takes over from `other`.
  PublishedCounters(PublishedCounters&& other) noexcept = default;
  PublishedCounters& operator=(PublishedCounters&&) = delete;
  /// Reads the source a last time.
  ~PublishedCounters();

 private:
  friend PublishedCounters publish_memory(CounterRegistry&, std::string_view);
  friend PublishedCounters publish_device_statistics(CounterRegistry&, const DeviceStatistics&,
                                                     std::string_view);
  PublishedCounters() = default;
  std::vector<Counter> counters_;
};

/// The three levels of a MemorySnapshot of this process, under their own names.
[[nodiscard]] PublishedCounters publish_memory(CounterRegistry& registry,
                                               std::string_view category = "memory");

/// Every field of DeviceCounters, under its own name. `peak_bytes` is a level and the rest are running
/// totals. Times are raw nanoseconds, shown as seconds.
[[nodiscard]] PublishedCounters publish_device_statistics(CounterRegistry& registry,
                                                          const DeviceStatistics& statistics,
                                                          std::string_view category = "device");

}  // namespace memtally
