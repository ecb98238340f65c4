#include "library/counters/counter_directory.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace memtally::library {
namespace {

constexpr uint32_t kLastCounterUid = 65534;
constexpr uint32_t kLastId = 65535;

void require_identifier(ErrorCode code, std::string_view what, std::string_view given) {
  const auto allowed = [](char c) {
    return (c >= 'A' && c <= 'Z') || (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || c == '_';
  };
  if (given.empty() || !std::all_of(given.begin(), given.end(), allowed))
    throw Error(code, fmt::format("{} {:?} must be one or more of A-Z a-z 0-9 _", what, given));
}

void require_printable(ErrorCode code, std::string_view what, std::string_view given) {
  if (given.empty() || !std::all_of(given.begin(), given.end(), [](char c) { return c >= ' ' && c <= '~'; }))
    throw Error(code, fmt::format("{} {:?} must be one or more printable ASCII characters", what, given));
}

void require_valid_fields(const CounterSpec& spec) {
  require_identifier(ErrorCode::invalid_category, "the category", spec.category);
  if (spec.counter_class > CounterClass::absolute)
    throw Error(ErrorCode::invalid_class, "the class must be delta (0) or absolute (1)");
  if (spec.interpolation > Interpolation::step)
    throw Error(ErrorCode::invalid_interpolation, "the interpolation must be linear (0) or step (1)");
  if (spec.multiplier == 0 || !std::isfinite(spec.multiplier))
    throw Error(ErrorCode::invalid_multiplier,
                fmt::format("the multiplier {} must be finite and not zero", spec.multiplier));
  require_printable(ErrorCode::invalid_name, "the counter's name", spec.name);
  require_printable(ErrorCode::invalid_description, "the description", spec.description);
  if (!spec.units.empty()) require_identifier(ErrorCode::invalid_units, "the units", spec.units);
}

Error unknown_category_error(std::string_view name) {
  return {ErrorCode::unknown_category, fmt::format("the category {:?} is not registered", name)};
}

template <class Object>
const Object* find_by_uid(const std::vector<Object>& objects, uint16_t uid) {
  const auto found = std::partition_point(objects.begin(), objects.end(),
                                          [uid](const Object& object) { return object.uid < uid; });
  return found != objects.end() && found->uid == uid ? &*found : nullptr;
}

}  // namespace

void CounterDirectory::add_category(std::string_view name, uint16_t device, uint16_t set) {
  require_identifier(ErrorCode::invalid_name, "the category's name", name);
  if (find_category(name))
    throw Error(ErrorCode::duplicate_name, fmt::format("there is a category {:?} already", name));
  require_device(device);
  require_set(set);
  categories_.push_back({std::string(name), device, set});
  category_by_name_.emplace(std::string(name), categories_.size() - 1);
}

uint16_t CounterDirectory::add_device(std::string_view name, uint16_t cores, Parent parent) {
  require_printable(ErrorCode::invalid_name, "the device's name", name);
  const uint16_t uid = take_uid("device", device_names_, name, parent, &CounterCategory::device);
  devices_.push_back({uid, std::string(name), cores});
  return uid;
}

uint16_t CounterDirectory::add_set(std::string_view name, uint16_t count, Parent parent) {
  require_identifier(ErrorCode::invalid_name, "the set's name", name);
  const uint16_t uid = take_uid("set", set_names_, name, parent, &CounterCategory::set);
  sets_.push_back({uid, std::string(name), count});
  return uid;
}

uint16_t CounterDirectory::take_uid(std::string_view kind, Names& names, std::string_view name, Parent parent,
                                    uint16_t CounterCategory::*link) {
  if (names.contains(std::string(name)))
    throw Error(ErrorCode::duplicate_name, fmt::format("there is a {} {:?} already", kind, name));
  CounterCategory* category = nullptr;
  if (parent) {
    if (parent->empty()) throw Error(ErrorCode::invalid_category, "the parent category's name is empty");
    const auto found = category_by_name_.find(std::string(*parent));
    if (found == category_by_name_.end()) throw unknown_category_error(*parent);
    category = &categories_[found->second];
    if (category->*link)
      throw Error(ErrorCode::category_already_linked,
                  fmt::format("the category {:?} has a {} already", *parent, kind));
  }
  const size_t uid = devices_.size() + sets_.size() + 1;
  if (uid > kLastId)
    throw Error(ErrorCode::uid_overflow, fmt::format("a registry holds {} devices and sets", kLastId));
  names.emplace(name);
  if (category) category->*link = uid;
  return uid;
}

const CounterInfo& CounterDirectory::add_counter(const CounterSpec& spec) {
  require_valid_fields(spec);
  const CounterCategory* category = find_category(spec.category);
  if (!category) throw unknown_category_error(spec.category);
  if (find_counter(spec.category, spec.name))
    throw Error(ErrorCode::duplicate_name,
                fmt::format("the category {:?} has a counter {:?} already", spec.category, spec.name));
  require_set(spec.set);
  require_device(spec.device);

  const CounterDevice* device = find_device(spec.device ? spec.device : category->device);
  const uint16_t cores = spec.cores.value_or(device ? device->cores : 0);
  const uint32_t count = std::max<uint32_t>(cores, 1);
  const CounterUid next_uid = counter_by_last_uid_.empty() ? 0 : counter_by_last_uid_.rbegin()->first + 1;
  const CounterUid first_uid = spec.first_uid.value_or(next_uid);
  require_free_ids(spec, first_uid, count);

  const CounterUid last_uid = first_uid + count - 1;
  const size_t index = counters_.size();
  counters_.push_back({spec, first_uid, last_uid, cores, spec.set ? spec.set : category->set});
  counter_by_name_[{spec.category, spec.name}] = index;
  counter_by_last_uid_[last_uid] = index;
  for (uint32_t core = 0; spec.local_id && core < count; ++core)
    uid_by_local_id_[{spec.backend, *spec.local_id + core}] = first_uid + core;
  return counters_.back();
}

void CounterDirectory::require_free_ids(const CounterSpec& spec, uint32_t first_uid, uint32_t count) const {
  const uint32_t last_uid = first_uid + count - 1;
  if (last_uid > kLastCounterUid)
    throw Error(ErrorCode::uid_overflow,
                fmt::format("UIDs {} to {} would pass {}", first_uid, last_uid, kLastCounterUid));
  const auto above = counter_by_last_uid_.lower_bound(first_uid);
  if (above != counter_by_last_uid_.end() && counters_[above->second].first_uid <= last_uid)
    throw Error(ErrorCode::uid_in_use, fmt::format("UIDs {} to {} overlap those of {:?}", first_uid, last_uid,
                                                   counters_[above->second].spec.name));
  if (!spec.local_id) return;
  const uint32_t last_id = *spec.local_id + count - 1;
  if (last_id > kLastId)
    throw Error(ErrorCode::uid_overflow,
                fmt::format("local ids {} to {} would pass {}", *spec.local_id, last_id, kLastId));
  for (uint32_t id = *spec.local_id; id <= last_id; ++id)
    if (global_uid({spec.backend, static_cast<uint16_t>(id)}))
      throw Error(ErrorCode::uid_in_use,
                  fmt::format("the backend {:?} uses the local id {} already", spec.backend, id));
}

void CounterDirectory::require_device(uint16_t uid) const {
  if (uid && !find_device(uid))
    throw Error(ErrorCode::unknown_device, fmt::format("no device has the UID {}", uid));
}

void CounterDirectory::require_set(uint16_t uid) const {
  if (uid && !find_set(uid)) throw Error(ErrorCode::unknown_set, fmt::format("no set has the UID {}", uid));
}

const CounterCategory* CounterDirectory::find_category(std::string_view name) const {
  const auto found = category_by_name_.find(std::string(name));
  return found == category_by_name_.end() ? nullptr : &categories_[found->second];
}

const CounterDevice* CounterDirectory::find_device(uint16_t uid) const { return find_by_uid(devices_, uid); }

const CounterSet* CounterDirectory::find_set(uint16_t uid) const { return find_by_uid(sets_, uid); }

const CounterInfo* CounterDirectory::find_counter(CounterUid uid) const {
  const auto found = counter_by_last_uid_.lower_bound(uid);
  if (found == counter_by_last_uid_.end()) return nullptr;
  const CounterInfo& counter = counters_[found->second];
  return counter.first_uid <= uid ? &counter : nullptr;
}

const CounterInfo* CounterDirectory::find_counter(std::string_view category, std::string_view name) const {
  const auto found = counter_by_name_.find({std::string(category), std::string(name)});
  return found == counter_by_name_.end() ? nullptr : &counters_[found->second];
}

std::optional<CounterUid> CounterDirectory::global_uid(const LocalCounterId& local) const {
  const auto found = uid_by_local_id_.find({local.backend, local.id});
  if (found == uid_by_local_id_.end()) return std::nullopt;
  return found->second;
}

std::optional<LocalCounterId> CounterDirectory::local_id(CounterUid uid) const {
  const CounterInfo* counter = find_counter(uid);
  if (!counter || !counter->spec.local_id) return std::nullopt;
  return LocalCounterId{counter->spec.backend,
                        static_cast<uint16_t>(*counter->spec.local_id + uid - counter->first_uid)};
}

}  // namespace memtally::library
