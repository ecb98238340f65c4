#include "library/counters/counter_recording.hpp"

#include <pthread.h>
#include <unistd.h>

#include <cerrno>
#include <mutex>
#include <utility>

#include "library/counters/counter_value.hpp"
#include "library/counters/ticker.hpp"
#include "library/recorder.hpp"
#include "wire/counter_events.hpp"
#include "wire/notice.hpp"

namespace memtally::library {
namespace {

/// After `pthread_exit` in main, the process lives as long as any thread does. The link is gone by then.
bool main_thread_has_exited() {
  char first = 0;
  return readlink("/proc/self/exe", &first, 1) < 0 && errno == ENOENT;
}

class CounterRecording {
 public:
  void add(const void* owner, const CounterInfo& info, std::span<const Counter> values) {
    const auto shared_info = std::make_shared<const CounterInfo>(info);
    const std::lock_guard lock(mutex_);
    for (const Counter& value : values) entries_.push_back({owner, shared_info, value});
    open();
  }

  void finish(const void* owner) {
    const std::lock_guard lock(mutex_);
    send_changes();
    std::erase_if(entries_, [owner](const Entry& entry) { return entry.owner == owner; });
    if (entries_.empty()) close();
  }

  void resume() {
    if (!is_asleep_.load(std::memory_order_relaxed)) return;
    const std::lock_guard lock(mutex_);
    if (!entries_.empty()) open();
    is_asleep_ = false;
  }

  void shut_down() {
    std::unique_lock lock(mutex_);
    is_shut_down_ = true;
    std::unique_ptr<Ticker> ticker = std::move(ticker_);
    send_changes();
    close();
    lock.unlock();
    ticker.reset();
  }

  // The lock is held across a fork, so that the child never inherits it from a thread that it does not have.
  void before_fork() {
    mutex_.lock();
    for (Entry& entry : entries_)
      if (!has_source(entry)) entry.at_fork = entry.value.read();
  }
  void after_fork_in_parent() { mutex_.unlock(); }
  void after_fork_in_child() {
    // What the parent counted is recorded for the parent. A source may need a lock that a lost thread held.
    for (Entry& entry : entries_) {
      entry.sent = entry.at_fork;
      entry.is_muted = has_source(entry);
    }
    ticker_.reset();
    is_open_ = false;
    is_asleep_ = true;
    library::suspend_own_lane();
    mutex_.unlock();
  }

 private:
  struct Entry {
    const void* owner;
    std::shared_ptr<const CounterInfo> info;
    Counter value;
    std::optional<int64_t> sent;
    int64_t at_fork = 0;
    bool is_muted = false;
  };

  static bool has_source(const Entry& entry) { return detail::CounterValue::of(entry.value).has_source(); }

  void open() {
    if (!std::exchange(is_open_, true)) send(wire::CounterSender{.is_open = true});
    if (ticker_ || is_shut_down_) return;
    try {
      ticker_ = std::make_unique<Ticker>("memtally-record", wire::kCounterPeriodMs * 1'000'000, Clock(),
                                         [this] { return tick(); });
    } catch (const std::exception&) {
      send(wire::Notice{
          "Counters have final values only, because no thread could be started to sample them."});
    }
  }

  void close() {
    if (std::exchange(is_open_, false)) send(wire::CounterSender{.is_open = false});
  }

  bool tick() {
    const std::lock_guard lock(mutex_);
    if (is_shut_down_) return false;
    send_changes();
    return !main_thread_has_exited();
  }

  /// Allocates nothing, so that sampling does not show in the program's heap.
  void send_changes() {
    const uint64_t now = monotonic_ns();
    for (Entry& entry : entries_) {
      if (entry.is_muted) continue;
      const int64_t value = entry.value.read();
      if (entry.sent == value) continue;
      const CounterSpec& spec = entry.info->spec;
      const bool is_delta = spec.counter_class == CounterClass::delta;
      const uint64_t already_sent = is_delta ? entry.sent.value_or(0) : 0;
      send(wire::CounterChanged{.time_ns = now,
                                .category = spec.category,
                                .name = spec.name,
                                .description = spec.description,
                                .units = spec.units,
                                .is_per_core = entry.info->cores > 0,
                                .core = static_cast<uint32_t>(entry.value.uid() - entry.info->first_uid),
                                .is_delta = is_delta,
                                .multiplier = spec.multiplier,
                                .raw = static_cast<int64_t>(value - already_sent)});
      entry.sent = value;
    }
  }

  std::mutex mutex_;
  std::vector<Entry> entries_;
  std::unique_ptr<Ticker> ticker_;
  bool is_open_ = false;
  bool is_shut_down_ = false;
  std::atomic<bool> is_asleep_{false};
};

// Null until a counter is recorded. Never destroyed: registries may be used from any destructor.
constinit std::atomic<CounterRecording*> counter_recording{nullptr};

// Runs after the program's static destructors, and when a plugin that holds this library is unloaded.
[[gnu::destructor]] void send_final_counters() {
  if (CounterRecording* recording = counter_recording.load()) recording->shut_down();
}

}  // namespace

void record_counter(const void* owner, const CounterInfo& info, std::span<const Counter> values) {
  if (!has_probe()) return;
  static std::once_flag created;
  std::call_once(created, [] {
    counter_recording = new CounterRecording;
    pthread_atfork([] { counter_recording.load()->before_fork(); },
                   [] { counter_recording.load()->after_fork_in_parent(); },
                   [] { counter_recording.load()->after_fork_in_child(); });
  });
  counter_recording.load()->add(owner, info, values);
}

void finish_counters(const void* owner) noexcept {
  if (CounterRecording* recording = counter_recording.load()) recording->finish(owner);
}

void note_counter_use() noexcept {
  if (CounterRecording* recording = counter_recording.load()) recording->resume();
}

}  // namespace memtally::library
