// A directory of named counters, and their values. docs/library/counters.md lists the rules in the order
// checked.
//
// An identifier uses only A-Z a-z 0-9 and _. Text is printable ASCII. Names are case-sensitive.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "memtally/abi.hpp"
#include "memtally/counter.hpp"
#include "memtally/error.hpp"

namespace memtally {

/// What a sample of the counter holds.
enum class CounterClass : uint16_t {
  delta,     ///< The change since the previous sample: for running totals.
  absolute,  ///< The value itself: for levels.
};

/// How a viewer should join the samples.
enum class Interpolation : uint16_t {
  linear,  ///< With a straight line.
  step,    ///< Each holds until the next.
};

/// A group of counters.
struct MEMTALLY_ABI_STRING CounterCategory {
  std::string name;     ///< An identifier.
  uint16_t device = 0;  ///< The device of its counters that name none, or 0.
  uint16_t set = 0;     ///< The set of its counters that name none, or 0.
};

/// What counters can belong to.
struct MEMTALLY_ABI_STRING CounterDevice {
  uint16_t uid = 0;    ///< From 1, in one sequence with the sets.
  std::string name;    ///< Text.
  uint16_t cores = 0;  ///< Its counters have one value for each. 0: they are not per core.
};

/// Counters that compete for something, such as hardware registers.
struct MEMTALLY_ABI_STRING CounterSet {
  uint16_t uid = 0;    ///< From 1, in one sequence with the devices.
  std::string name;    ///< An identifier.
  uint16_t count = 0;  ///< How many of its counters can be selected at once. 0: all.
};

/// A counter to register. Only the first three fields are required.
struct MEMTALLY_ABI_STRING CounterSpec {
  std::string category;                                 ///< A registered category.
  std::string name;                                     ///< Text, unique in the category.
  std::string description;                              ///< Text.
  std::string units{};                                  ///< An identifier such as `MB_s`, or empty.
  CounterClass counter_class = CounterClass::delta;     ///< A running total or a level.
  Interpolation interpolation = Interpolation::linear;  ///< For viewers.
  double multiplier = 1;                                ///< The shown value is the raw one times this.
  uint16_t device = 0;                                  ///< A registered device, or 0.
  uint16_t set = 0;                                     ///< A registered set, or 0.
  std::optional<uint16_t> cores{};        ///< By default its device's, else its category's device's, else 0.
  std::optional<CounterUid> first_uid{};  ///< By default the one after the highest in use.
  std::string backend{};                  ///< Who owns the counter. Empty for the runtime itself.
  std::optional<uint16_t> local_id{};     ///< The backend's own id for the first value; other cores follow.
};

/// A registered counter.
struct MEMTALLY_ABI_STRING CounterInfo {
  CounterSpec spec;          ///< As it was given.
  CounterUid first_uid = 0;  ///< Core 0's value, or the only one.
  CounterUid last_uid = 0;   ///< The last core's.
  uint16_t cores = 0;        ///< 0 if it is not per core.
  uint16_t set = 0;          ///< Its own set, else its category's, else 0.
};

/// A backend's own name for a value.
struct MEMTALLY_ABI_STRING LocalCounterId {
  std::string backend;  ///< As in CounterSpec.
  uint16_t id = 0;      ///< CounterSpec::local_id plus the core.
  /// Compares both fields.
  bool operator==(const LocalCounterId&) const = default;
};

/// A counter and its raw values.
struct MEMTALLY_ABI_CONTAINER CounterReading {
  CounterInfo info;             ///< The counter.
  std::vector<int64_t> values;  ///< One per UID.
};

/// Safe to call from several threads. A call that breaks a rule throws Error and changes nothing; a look-up
/// that fails returns nothing. Listings are copies, in the order of registration.
///
/// Under `memtally run`, every counter of every registry also goes into the capture.
class CounterRegistry {
 public:
  /// An empty registry.
  CounterRegistry();
  /// Handles stay usable, but are no longer recorded.
  ~CounterRegistry();
  CounterRegistry(const CounterRegistry&) = delete;
  CounterRegistry& operator=(const CounterRegistry&) = delete;

  /// Registers a category, linked to a device and a set unless they are 0.
  void add_category(std::string_view name, uint16_t device = 0, uint16_t set = 0);
  /// Registers a device, links `category` to it if one is given, and returns its UID.
  uint16_t add_device(std::string_view name, uint16_t cores = 0,
                      std::optional<std::string_view> category = std::nullopt);
  /// Registers a set, links `category` to it if one is given, and returns its UID.
  uint16_t add_set(std::string_view name, uint16_t count = 0,
                   std::optional<std::string_view> category = std::nullopt);
  /// Registers a counter, whose values start at 0. Returns the first; core `n` has `counter(uid() + n)`.
  Counter add_counter(const CounterSpec& spec);

  /// The handle to a value. Throws `unknown_counter` if the UID is not registered.
  Counter counter(CounterUid uid) const;
  /// Every counter with its values now.
  MEMTALLY_ABI_CONTAINER std::vector<CounterReading> read_all() const;

  /// The category of this name.
  std::optional<CounterCategory> find_category(std::string_view name) const;
  /// The device with this UID.
  std::optional<CounterDevice> find_device(uint16_t uid) const;
  /// The set with this UID.
  std::optional<CounterSet> find_set(uint16_t uid) const;
  /// The counter whose range holds this UID.
  std::optional<CounterInfo> find_counter(CounterUid uid) const;
  /// The counter of this name.
  std::optional<CounterInfo> find_counter(std::string_view category, std::string_view name) const;
  /// The UID behind a backend's own id.
  std::optional<CounterUid> global_uid(const LocalCounterId& local) const;
  /// The backend's own id for a UID.
  std::optional<LocalCounterId> local_id(CounterUid uid) const;

  /// All categories.
  MEMTALLY_ABI_CONTAINER std::vector<CounterCategory> categories() const;
  /// All devices.
  MEMTALLY_ABI_CONTAINER std::vector<CounterDevice> devices() const;
  /// All sets.
  MEMTALLY_ABI_CONTAINER std::vector<CounterSet> sets() const;
  /// All counters.
  MEMTALLY_ABI_CONTAINER std::vector<CounterInfo> counters() const;
  /// How many counters there are, whatever their cores.
  size_t counter_count() const;
  /// How many UIDs they take.
  size_t uid_count() const;

  /// Forgets everything, and restarts both sequences of UIDs.
  void clear();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace memtally
