#include "memtally/counter_registry.hpp"

#include <fmt/format.h>

#include "base/guarded.hpp"
#include "library/counters/counter_directory.hpp"
#include "library/counters/counter_recording.hpp"
#include "library/counters/counter_value.hpp"

namespace memtally {

void Counter::add_slow(uint64_t amount) const noexcept {
  value_->add(amount);
  library::note_counter_use();
}

void Counter::set(int64_t value) const noexcept {
  value_->set(value);
  library::note_counter_use();
}

int64_t Counter::read() const noexcept { return value_->read(); }

namespace {

struct RegisteredCounters : library::CounterDirectory {
  absl::flat_hash_map<CounterUid, Counter> values;
  std::shared_ptr<library::CounterPage> page;  ///< The one being filled.
};

template <class Object>
std::optional<Object> copy_of(const Object* object) {
  return object ? std::optional(*object) : std::nullopt;
}

}  // namespace

struct CounterRegistry::State : base::Guarded<RegisteredCounters> {};

CounterRegistry::CounterRegistry() : state_(std::make_unique<State>()) {}

CounterRegistry::~CounterRegistry() { library::finish_counters(this); }

void CounterRegistry::add_category(std::string_view name, uint16_t device, uint16_t set) {
  state_->lock()->add_category(name, device, set);
}

uint16_t CounterRegistry::add_device(std::string_view name, uint16_t cores,
                                     std::optional<std::string_view> category) {
  return state_->lock()->add_device(name, cores, category);
}

uint16_t CounterRegistry::add_set(std::string_view name, uint16_t count,
                                  std::optional<std::string_view> category) {
  return state_->lock()->add_set(name, count, category);
}

Counter CounterRegistry::add_counter(const CounterSpec& spec) {
  const auto registered = state_->lock();
  const CounterInfo& info = registered->add_counter(spec);
  std::vector<Counter> added;
  for (uint32_t uid = info.first_uid; uid <= info.last_uid; ++uid) {
    const uint32_t column = registered->values.size() % detail::kCounterColumns;
    if (column == 0) registered->page = std::make_shared<library::CounterPage>();
    added.push_back(detail::CounterValue::make(registered->page, column, uid));
    registered->values.emplace(uid, added.back());
  }
  library::record_counter(this, info, added);
  return added.front();
}

Counter CounterRegistry::counter(CounterUid uid) const {
  const auto registered = state_->lock();
  const auto found = registered->values.find(uid);
  if (found == registered->values.end())
    throw Error(ErrorCode::unknown_counter, fmt::format("no counter has the UID {}", uid));
  return found->second;
}

std::vector<CounterReading> CounterRegistry::read_all() const {
  const auto registered = state_->lock();
  std::vector<CounterReading> readings;
  for (const CounterInfo& info : registered->counters()) {
    readings.push_back({info});
    for (uint32_t uid = info.first_uid; uid <= info.last_uid; ++uid)
      readings.back().values.push_back(registered->values.at(uid).read());
  }
  return readings;
}

std::optional<CounterCategory> CounterRegistry::find_category(std::string_view name) const {
  return copy_of(state_->lock()->find_category(name));
}

std::optional<CounterDevice> CounterRegistry::find_device(uint16_t uid) const {
  return copy_of(state_->lock()->find_device(uid));
}

std::optional<CounterSet> CounterRegistry::find_set(uint16_t uid) const {
  return copy_of(state_->lock()->find_set(uid));
}

std::optional<CounterInfo> CounterRegistry::find_counter(CounterUid uid) const {
  return copy_of(state_->lock()->find_counter(uid));
}

std::optional<CounterInfo> CounterRegistry::find_counter(std::string_view category,
                                                         std::string_view name) const {
  return copy_of(state_->lock()->find_counter(category, name));
}

std::optional<CounterUid> CounterRegistry::global_uid(const LocalCounterId& local) const {
  return state_->lock()->global_uid(local);
}

std::optional<LocalCounterId> CounterRegistry::local_id(CounterUid uid) const {
  return state_->lock()->local_id(uid);
}

std::vector<CounterCategory> CounterRegistry::categories() const { return state_->lock()->categories(); }

std::vector<CounterDevice> CounterRegistry::devices() const { return state_->lock()->devices(); }

std::vector<CounterSet> CounterRegistry::sets() const { return state_->lock()->sets(); }

std::vector<CounterInfo> CounterRegistry::counters() const { return state_->lock()->counters(); }

size_t CounterRegistry::counter_count() const { return state_->lock()->counters().size(); }

size_t CounterRegistry::uid_count() const { return state_->lock()->values.size(); }

void CounterRegistry::clear() {
  const auto registered = state_->lock();
  library::finish_counters(this);
  registered.value = {};
}

}  // namespace memtally
