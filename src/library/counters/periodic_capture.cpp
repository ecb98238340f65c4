#include "memtally/periodic_capture.hpp"

#include <algorithm>
#include <map>
#include <mutex>
#include <set>

#include "library/counters/counter_value.hpp"
#include "library/counters/ticker.hpp"

namespace memtally {

struct PeriodicCapture::State {
  struct Tracked {
    Counter counter;
    bool is_delta;
    int64_t sampled = 0;
  };

  /// What is known of a UID. It lasts across selections, so that a delta's samples still sum to its total.
  Tracked& track(CounterUid uid, const CounterInfo& info) {
    const Tracked fresh{registry.counter(uid), info.spec.counter_class == CounterClass::delta};
    Tracked& known = tracked.try_emplace(uid, fresh).first->second;
    // Another value has the UID if the registry was cleared.
    if (!detail::CounterValue::same(known.counter, fresh.counter)) known = fresh;
    return known;
  }

  void choose(const std::vector<CounterUid>& uids) {
    std::set<CounterUid> seen;
    std::map<uint16_t, std::set<CounterUid>> active_by_set;  // Counters by first UID: cores count once.
    for (const CounterUid uid : uids) {
      const std::optional<CounterInfo> info = registry.find_counter(uid);
      if (!info || !seen.insert(uid).second) continue;
      if (const auto set = registry.find_set(info->set); set && set->count) {
        auto& active = active_by_set[set->uid];
        if (active.size() < set->count) active.insert(info->first_uid);
        if (!active.contains(info->first_uid)) continue;
      }
      selected.push_back(&track(uid, *info));
    }
  }

  bool emit() {
    CounterSample sample{options.clock.now_ns()};
    sample.values.reserve(selected.size());
    for (Tracked* value : selected) {
      const int64_t now = value->counter.read();
      const uint64_t before = value->is_delta ? std::exchange(value->sampled, now) : 0;
      sample.values.emplace_back(value->counter.uid(), static_cast<int64_t>(now - before));
    }
    sink(sample);
    return true;
  }

  const CounterRegistry& registry;
  const Sink sink;
  const PeriodicCaptureOptions options;

  // Orders callers. The ticker's thread needs no lock: what it reads changes only while there is no ticker.
  std::mutex mutex;
  std::map<CounterUid, Tracked> tracked;
  std::vector<Tracked*> selected;
  std::optional<library::Ticker> ticker;
};

PeriodicCapture::PeriodicCapture(const CounterRegistry& registry, Sink sink, PeriodicCaptureOptions options)
    : state_(new State{registry, std::move(sink), std::move(options)}) {
  if (!state_->sink) throw Error(ErrorCode::invalid_argument, "a periodic capture needs a sink");
}

PeriodicCapture::~PeriodicCapture() = default;

CounterSelection PeriodicCapture::select(const CounterSelection& wanted) {
  const std::lock_guard lock(state_->mutex);
  state_->ticker.reset();
  state_->selected.clear();
  if (wanted.period_us) state_->choose(wanted.uids);
  if (state_->selected.empty()) return {};

  CounterSelection effective{std::max(wanted.period_us, state_->options.min_period_us)};
  for (const State::Tracked* value : state_->selected) effective.uids.push_back(value->counter.uid());
  state_->ticker.emplace("memtally-sample", effective.period_us * uint64_t{1000}, state_->options.clock,
                         [state = state_.get()] { return state->emit(); });
  return effective;
}

void PeriodicCapture::stop() { select({}); }

}  // namespace memtally
