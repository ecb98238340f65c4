// The registry's rules: who may be registered, under which name and UIDs. It holds no values.
//
// Every check comes before the first change, so a call that throws leaves no trace. Not thread-safe.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <map>

#include "memtally/counter_registry.hpp"

namespace memtally::library {

class CounterDirectory {
 public:
  using Parent = std::optional<std::string_view>;

  void add_category(std::string_view name, uint16_t device, uint16_t set);
  uint16_t add_device(std::string_view name, uint16_t cores, Parent parent);
  uint16_t add_set(std::string_view name, uint16_t count, Parent parent);
  const CounterInfo& add_counter(const CounterSpec& spec);

  // A pointer is null for "none", and good until the next change.
  const CounterCategory* find_category(std::string_view name) const;
  const CounterDevice* find_device(uint16_t uid) const;
  const CounterSet* find_set(uint16_t uid) const;
  const CounterInfo* find_counter(CounterUid uid) const;
  const CounterInfo* find_counter(std::string_view category, std::string_view name) const;
  std::optional<CounterUid> global_uid(const LocalCounterId& local) const;
  std::optional<LocalCounterId> local_id(CounterUid uid) const;

  const std::vector<CounterCategory>& categories() const { return categories_; }
  const std::vector<CounterDevice>& devices() const { return devices_; }
  const std::vector<CounterSet>& sets() const { return sets_; }
  const std::vector<CounterInfo>& counters() const { return counters_; }

 private:
  using Names = absl::flat_hash_set<std::string>;

  /// What devices and sets share: takes the name and a UID, and links the parent's `link` to it.
  uint16_t take_uid(std::string_view kind, Names& names, std::string_view name, Parent parent,
                    uint16_t CounterCategory::*link);
  void require_device(uint16_t uid) const;
  void require_set(uint16_t uid) const;
  void require_free_ids(const CounterSpec& spec, uint32_t first_uid, uint32_t count) const;

  std::vector<CounterCategory> categories_;
  std::vector<CounterDevice> devices_;  // By rising UID.
  std::vector<CounterSet> sets_;        // By rising UID.
  std::vector<CounterInfo> counters_;

  Names device_names_;
  Names set_names_;
  absl::flat_hash_map<std::string, size_t> category_by_name_;
  absl::flat_hash_map<std::pair<std::string, std::string>, size_t> counter_by_name_;
  std::map<CounterUid, size_t> counter_by_last_uid_;
  absl::flat_hash_map<std::pair<std::string, uint16_t>, CounterUid> uid_by_local_id_;
};

}  // namespace memtally::library
