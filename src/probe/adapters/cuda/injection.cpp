// The injection's start and end, and the thread that flushes in between.
#include "probe/adapters/cuda/injection.hpp"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "probe/adapters/cuda/devices.hpp"
#include "probe/adapters/cuda/records.hpp"
#include "wire/notice.hpp"

namespace memtally::probe::cuda {
namespace {

using State = wire::DeviceApiState::State;

constinit std::atomic<pid_t> active_pid = 0;
constinit std::atomic<Holding> holding = Holding::callbacks_and_records;
constinit CUpti_SubscriberHandle subscriber = nullptr;
constinit std::atomic<bool> exiting = false;

/// Keeps the timer's flush apart from the last one and from a handover.
pthread_mutex_t flush_mutex = PTHREAD_MUTEX_INITIALIZER;

bool holds_records() { return holding == Holding::callbacks_and_records; }

/// False if a flush is stuck. The program must not wait for it for ever.
bool lock_flushes() {
  constexpr time_t kPatienceSeconds = 2;
  timespec deadline{};
  clock_gettime(CLOCK_REALTIME, &deadline);
  deadline.tv_sec += kPatienceSeconds;
  return pthread_mutex_timedlock(&flush_mutex, &deadline) == 0;
}

/// CUPTI's own timer delivers only full buffers, which would leave a live report and a killed process short.
void* flush_periodically(void* /*unused*/) {
  constexpr timespec kPeriod{0, 100'000'000};
  const ScopedIgnoreAllocations ignored;
  pthread_setname_np(pthread_self(), "memtally-cupti");
  while (!exiting && is_active()) {
    nanosleep(&kPeriod, nullptr);
    pthread_mutex_lock(&flush_mutex);
    if (!exiting) {
      name_new_devices();
      if (holds_records()) flush_activity(0);
    }
    pthread_mutex_unlock(&flush_mutex);
  }
  return nullptr;
}

/// Without the thread, records still come when a buffer is full and at exit.
void start_flush_thread() {
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t thread{};
  if (pthread_create(&thread, nullptr, flush_periodically, nullptr) == 0) pthread_detach(thread);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

/// No cuptiFinalize, which races with threads that are still running.
void flush_at_exit() {
  if (!is_active()) return;
  exiting = true;
  if (!lock_flushes()) return;
  const ScopedIgnoreAllocations ignored;
  name_new_devices();
  if (holds_records()) flush_activity(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  pthread_mutex_unlock(&flush_mutex);
  send(wire::DeviceApiState{kApi, State::finished});
}

const char* likely_cause(CUptiResult result) {
  switch (result) {
    case CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED:
    case CUPTI_ERROR_MAX_LIMIT_REACHED:
      return "another tool holds CUPTI, such as Nsight, cuda-gdb or torch.profiler";
    case CUPTI_ERROR_NOT_INITIALIZED:
    case CUPTI_ERROR_UNKNOWN:
      return "CUPTI found no driver that suits it; set MEMTALLY_CUPTI to a libcupti no newer than the driver";
    case CUPTI_ERROR_INSUFFICIENT_PRIVILEGES:
      return "the driver restricts profiling to administrators";
    default:
      return "CUPTI refused to trace this process";
  }
}

/// Returns false with `problem` filled in.
bool start_tracing(std::span<char> problem) {
  // Calling CUPTI would be unsafe: it may be the program's own CUPTI call that is starting the driver.
  if (!holds_records()) {
    std::snprintf(problem.data(), problem.size(), "the program uses CUPTI itself, as torch.profiler does");
    return false;
  }
  if (!load_cupti(problem)) return false;
  const auto refused = [&](const char* step, CUptiResult result) {
    if (result == CUPTI_SUCCESS) return false;
    std::snprintf(problem.data(), problem.size(), "%s (%s gave error %d)", likely_cause(result), step,
                  static_cast<int>(result));
    return true;
  };
  // First, and the last call if it fails: CUPTI's other state belongs to whoever holds the subscription.
  if (refused("cuptiSubscribe", cupti.cuptiSubscribe(&subscriber, on_callback, nullptr))) return false;
  if (refused("enabling callbacks", enable_callbacks(subscriber)) ||
      refused("enabling activity records", enable_activity())) {
    cupti.cuptiUnsubscribe(subscriber);
    return false;
  }
  return true;
}

void warn_of_unknown_version() {
  uint32_t version = 0;
  cupti.cuptiGetVersion(&version);
  if (version >= kOldestKnownCupti && version <= kNewestKnownCupti) return;
  char text[160];
  std::snprintf(text, sizeof text,
                "CUPTI version %u is not one that memtally knows (CUDA 12.1 to 13.5). Kernels and copies may "
                "be misread.",
                version);
  send(wire::DeviceApiState{kApi, State::partial, text});
}

}  // namespace

void hand_over(Holding kept) {
  if (holding <= kept) return;
  if (!is_active()) {
    holding = kept;
    return;
  }
  const ScopedIgnoreAllocations ignored;
  const bool locked = lock_flushes();
  if (locked && holds_records()) {
    disable_activity();
    flush_activity(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  }
  if (holding.exchange(kept) != Holding::nothing && kept == Holding::nothing)
    cupti.cuptiUnsubscribe(subscriber);
  if (locked) name_new_devices();
  if (locked) pthread_mutex_unlock(&flush_mutex);
  send(wire::Notice{
      kept == Holding::nothing
          ? "CUDA was not recorded once the program had subscribed to CUPTI itself, as torch.profiler can. "
            "Device memory that was live then is shown as never freed."
          : "CUDA kernels and copies were not recorded once the program had started its own CUPTI trace, as "
            "torch.profiler does. Device memory still was.",
      1});
}

void on_fatal_error(CUptiResult error, const char* message) {
  holding = Holding::nothing;
  char text[400];
  std::snprintf(
      text, sizeof text,
      "CUDA was not recorded once CUPTI had stopped with error %d (%.200s). Device memory that was live "
      "then is shown as never freed.",
      static_cast<int>(error), message ? message : "it gave no reason");
  send(wire::Notice{text, 1});
}

void flush_before_reset() {
  const ScopedIgnoreAllocations ignored;
  if (!exiting && holds_records()) flush_activity(0);
}

bool is_active() { return holding != Holding::nothing && active_pid == getpid(); }

bool is_exiting() { return exiting; }

/// The driver calls it while initialising. It always reports success: our troubles are not the program's.
MEMTALLY_HOOK int InitializeInjection() {
  static constinit std::atomic<bool> called = false;
  if (!is_recording() || called.exchange(true)) return 1;
  const ScopedIgnoreAllocations ignored;
  char problem[512];
  if (!start_tracing(problem)) {
    send(wire::DeviceApiState{kApi, State::failed, problem});
    return 1;
  }
  active_pid = getpid();
  send(wire::DeviceApiState{kApi, State::started});
  warn_of_unknown_version();
  find_driver_functions();
  start_flush_thread();
  std::atexit(flush_at_exit);
  return 1;
}

}  // namespace memtally::probe::cuda
