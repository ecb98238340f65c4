#include "memtally/counter_registry.hpp"

#include <fmt/format.h>

#include <mutex>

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

struct CounterRegistry::State {
  /// The directory, locked until the end of the full expression.
  auto locked() {
    struct Locked {
      std::lock_guard<std::mutex> lock;
      library::CounterDirectory* directory;
      library::CounterDirectory* operator->() const { return directory; }
    };
    return Locked{std::lock_guard(mutex), &directory};
  }

  template <class Object>
  static std::optional<Object> copy_of(const Object* object) {
    return object ? std::optional(*object) : std::nullopt;
  }

  std::mutex mutex;
  library::CounterDirectory directory;
  absl::flat_hash_map<CounterUid, Counter> values;
  std::shared_ptr<library::CounterPage> page;  // The one being filled.
};

CounterRegistry::CounterRegistry() : state_(std::make_unique<State>()) {}

CounterRegistry::~CounterRegistry() { library::finish_counters(this); }

void CounterRegistry::add_category(std::string_view name, uint16_t device, uint16_t set) {
  state_->locked()->add_category(name, device, set);
}

uint16_t CounterRegistry::add_device(std::string_view name, uint16_t cores,
                                     std::optional<std::string_view> category) {
  return state_->locked()->add_device(name, cores, category);
}

uint16_t CounterRegistry::add_set(std::string_view name, uint16_t count,
                                  std::optional<std::string_view> category) {
  return state_->locked()->add_set(name, count, category);
}

Counter CounterRegistry::add_counter(const CounterSpec& spec) {
  const std::lock_guard lock(state_->mutex);
  const CounterInfo& info = state_->directory.add_counter(spec);
  std::vector<Counter> added;
  for (uint32_t uid = info.first_uid; uid <= info.last_uid; ++uid) {
    const uint32_t column = state_->values.size() % detail::kCounterColumns;
    if (column == 0) state_->page = std::make_shared<library::CounterPage>();
    added.push_back(detail::CounterValue::make(state_->page, column, uid));
    state_->values.emplace(uid, added.back());
  }
  library::record_counter(this, info, added);
  return added.front();
}

Counter CounterRegistry::counter(CounterUid uid) const {
  const std::lock_guard lock(state_->mutex);
  const auto found = state_->values.find(uid);
  if (found == state_->values.end())
    throw Error(ErrorCode::unknown_counter, fmt::format("no counter has the UID {}", uid));
  return found->second;
}

std::vector<CounterReading> CounterRegistry::read_all() const {
  const std::lock_guard lock(state_->mutex);
  std::vector<CounterReading> readings;
  for (const CounterInfo& info : state_->directory.counters()) {
    readings.push_back({info});
    for (uint32_t uid = info.first_uid; uid <= info.last_uid; ++uid)
      readings.back().values.push_back(state_->values.at(uid).read());
  }
  return readings;
}

std::optional<CounterCategory> CounterRegistry::find_category(std::string_view name) const {
  return State::copy_of(state_->locked()->find_category(name));
}

std::optional<CounterDevice> CounterRegistry::find_device(uint16_t uid) const {
  return State::copy_of(state_->locked()->find_device(uid));
}

std::optional<CounterSet> CounterRegistry::find_set(uint16_t uid) const {
  return State::copy_of(state_->locked()->find_set(uid));
}

std::optional<CounterInfo> CounterRegistry::find_counter(CounterUid uid) const {
  return State::copy_of(state_->locked()->find_counter(uid));
}

std::optional<CounterInfo> CounterRegistry::find_counter(std::string_view category,
                                                         std::string_view name) const {
  return State::copy_of(state_->locked()->find_counter(category, name));
}

std::optional<CounterUid> CounterRegistry::global_uid(const LocalCounterId& local) const {
  return state_->locked()->global_uid(local);
}

std::optional<LocalCounterId> CounterRegistry::local_id(CounterUid uid) const {
  return state_->locked()->local_id(uid);
}

std::vector<CounterCategory> CounterRegistry::categories() const { return state_->locked()->categories(); }

std::vector<CounterDevice> CounterRegistry::devices() const { return state_->locked()->devices(); }

std::vector<CounterSet> CounterRegistry::sets() const { return state_->locked()->sets(); }

std::vector<CounterInfo> CounterRegistry::counters() const { return state_->locked()->counters(); }

size_t CounterRegistry::counter_count() const { return state_->locked()->counters().size(); }

size_t CounterRegistry::uid_count() const {
  const std::lock_guard lock(state_->mutex);
  return state_->values.size();
}

void CounterRegistry::clear() {
  const std::lock_guard lock(state_->mutex);
  library::finish_counters(this);
  state_->directory = {};
  state_->values.clear();
  state_->page.reset();
}

}  // namespace memtally
