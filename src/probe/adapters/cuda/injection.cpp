// The injection's start and end.
#include "probe/adapters/cuda/injection.hpp"

#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>

#include "probe/adapters/cuda/devices.hpp"
#include "probe/adapters/cuda/flusher.hpp"
#include "probe/adapters/cuda/own_heap.hpp"
#include "probe/adapters/cuda/records.hpp"
#include "probe/runtime/device_options.hpp"

namespace memtally::probe::cuda {
namespace {

using State = wire::DeviceApiState::State;

constinit std::atomic<pid_t> active_pid = 0;
constinit std::atomic<Holding> holding = Holding::callbacks_and_records;
constinit std::atomic<bool> handed_over = false;
constinit CUpti_SubscriberHandle subscriber = nullptr;
constinit std::atomic<bool> exiting = false;
constinit bool wants_work = true;

/// No cuptiFinalize, which races with threads that are still running.
void flush_at_exit() {
  if (!is_active()) return;
  exiting = true;
  if (get_done(Chore::flush)) send(wire::DeviceApiState{kApi, State::finished});
}

bool does_not_suit_driver(CUptiResult result) {
  return result == CUPTI_ERROR_NOT_INITIALIZED || result == CUPTI_ERROR_UNKNOWN;
}

const char* likely_cause(CUptiResult result) {
  if (does_not_suit_driver(result))
    return "CUPTI found no driver that suits it; set MEMTALLY_CUPTI to a libcupti no newer than the driver";
  switch (result) {
    case CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED:
    case CUPTI_ERROR_MAX_LIMIT_REACHED:
      return "another tool holds CUPTI, such as Nsight, cuda-gdb or torch.profiler";
    case CUPTI_ERROR_INSUFFICIENT_PRIVILEGES:
      return "the driver restricts profiling to administrators";
    default:
      return "CUPTI refused to trace this process";
  }
}

Trial subscribe(std::span<char> problem) {
  CUptiResult result = CUPTI_SUCCESS;
  const auto refused = [&](const char* step, CUptiResult answer) {
    result = answer;
    if (result == CUPTI_SUCCESS) return false;
    std::snprintf(problem.data(), problem.size(), "%s (%s gave error %d)", likely_cause(result), step,
                  static_cast<int>(result));
    return true;
  };
  // First, and the last call if it fails: CUPTI's other state belongs to whoever holds the subscription.
  if (refused("cuptiSubscribe", cupti.cuptiSubscribe(&subscriber, on_callback, nullptr)))
    return does_not_suit_driver(result) ? Trial::unsuitable : Trial::failed;
  if (refused("enabling callbacks", enable_callbacks(subscriber)) ||
      (wants_work && refused("enabling activity records", enable_activity()))) {
    cupti.cuptiUnsubscribe(subscriber);
    return Trial::failed;
  }
  return Trial::started;
}

/// Returns false with `problem` filled in.
bool start_tracing(std::span<char> problem) {
  // Calling CUPTI would be unsafe: it may be the program's own CUPTI call that is starting the driver.
  if (handed_over) {
    std::snprintf(problem.data(), problem.size(), "the program uses CUPTI itself, as torch.profiler does");
    return false;
  }
  wants_work = wants_device_work();
  if (!wants_work) holding = Holding::callbacks;
  return start_with_cupti(subscribe, problem);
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

void hand_over(Holding kept, const char* deed) {
  if (holding > kept && is_active()) {
    get_done(holds_records() ? Chore::stop_records : Chore::flush);
    const Holding held = holding.exchange(kept);
    const ScopedIgnoreAllocations ignored;
    char text[256];
    if (kept == Holding::nothing && held != Holding::nothing) {
      cupti.cuptiUnsubscribe(subscriber);
      std::snprintf(text, sizeof text, "the recording stopped when the program %s", deed);
      send(wire::DeviceApiState{kApi, State::stopped, text});
    } else if (held > kept) {
      std::snprintf(
          text, sizeof text,
          "CUDA kernels and copies were not recorded once the program had %s. Device memory still was.",
          deed);
      send(wire::DeviceApiState{kApi, State::work_stopped, text});
    }
  }
  handed_over = true;
}

void on_fatal_error(CUptiResult error, const char* message) {
  holding = Holding::nothing;
  char text[400];
  std::snprintf(text, sizeof text, "the recording stopped when CUPTI shut down with error %d (%.200s)",
                static_cast<int>(error), message ? message : "it gave no reason");
  send(wire::DeviceApiState{kApi, State::stopped, text});
}

void flush_before_end() {
  if (!exiting && is_active() && ask_flusher(Chore::flush)) send(wire::DeviceApiState{kApi, State::finished});
}

void flush_before_reset(uint32_t flag) {
  const ScopedIgnoreAllocations ignored;
  if (!exiting && holds_records()) flush_activity(flag);
}

bool is_injected_process() {
  const pid_t pid = active_pid;
  return pid != 0 && pid == getpid();
}

bool is_active() { return holding != Holding::nothing && is_injected_process(); }

bool holds_records() { return holding == Holding::callbacks_and_records; }

bool has_handed_over() { return handed_over; }

bool records_work() { return wants_work; }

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
  send(wire::DeviceApiState{kApi, wants_work ? State::started : State::started_without_work});
  warn_of_unknown_version();
  ignore_cupti_allocations();
  find_driver_functions();
  start_flusher();
  std::atexit(flush_at_exit);
  return 1;
}

}  // namespace memtally::probe::cuda
