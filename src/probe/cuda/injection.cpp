// The injection's start and end, and the thread that flushes in between.
#include "probe/cuda/injection.hpp"

#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <bit>
#include <csignal>
#include <cstdio>
#include <cstdlib>

namespace memtally::probe::cuda {
namespace {

using State = wire::DeviceApiState::State;

// CUPTI's numbers for CUDA 12.6 and 13.2, between which the fields that we read are known to stay in place.
constexpr uint32_t kOldestKnownCupti = 24;
constexpr uint32_t kNewestKnownCupti = 130299;

constinit std::atomic<pid_t> active_pid = 0;
constinit std::atomic<bool> exiting = false;
constinit std::atomic<uint64_t> seen_devices = 0;

/// Keeps the timer's flush and the last one apart, and guards `named_devices`.
pthread_mutex_t flush_mutex = PTHREAD_MUTEX_INITIALIZER;
constinit uint64_t named_devices = 0;
constinit decltype(&cuDeviceGetName) get_device_name = nullptr;

/// It calls CUDA, which a callback may not.
void name_new_devices() {
  for (uint64_t fresh = seen_devices & ~named_devices; fresh != 0 && get_device_name; fresh &= fresh - 1) {
    const int ordinal = std::countr_zero(fresh);
    const auto device = static_cast<uint64_t>(ordinal);
    named_devices |= uint64_t{1} << ordinal;
    char name[256] = "";
    if (get_device_name(name, sizeof name - 1, ordinal) == CUDA_SUCCESS)
      send(wire::DeviceNamed{kApi, device, device, name});
  }
}

/// CUPTI's own timer delivers only full buffers, which would leave a live report and a killed process short.
void* flush_periodically(void* /*unused*/) {
  constexpr timespec kPeriod{0, 100'000'000};
  const OwnWork own_work;
  pthread_setname_np(pthread_self(), "memtally-cupti");
  while (!exiting) {
    nanosleep(&kPeriod, nullptr);
    pthread_mutex_lock(&flush_mutex);
    if (!exiting) {
      name_new_devices();
      flush_activity(0);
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
  constexpr time_t kPatienceSeconds = 2;
  if (!is_active()) return;
  exiting = true;
  timespec deadline{};
  clock_gettime(CLOCK_MONOTONIC, &deadline);
  deadline.tv_sec += kPatienceSeconds;
  if (pthread_mutex_clocklock(&flush_mutex, CLOCK_MONOTONIC, &deadline) != 0) return;
  const OwnWork own_work;
  name_new_devices();
  flush_activity(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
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
  if (!load_cupti(problem)) return false;
  const auto refused = [&](const char* step, CUptiResult result) {
    if (result == CUPTI_SUCCESS) return false;
    std::snprintf(problem.data(), problem.size(), "%s (%s gave error %d)", likely_cause(result), step,
                  static_cast<int>(result));
    return true;
  };
  // First, and the last call if it fails: CUPTI's other state belongs to whoever holds the subscription.
  CUpti_SubscriberHandle subscriber = nullptr;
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
                "CUPTI version %u is not one that memtally knows (CUDA 12.6 to 13.2). Kernels and copies may "
                "be misread.",
                version);
  send(wire::DeviceApiState{kApi, State::partial, text});
}

}  // namespace

bool is_active() { return active_pid == getpid(); }

bool is_exiting() { return exiting; }

uint64_t seen_device(uint32_t ordinal) {
  if (ordinal < 64 && !(seen_devices >> ordinal & 1)) seen_devices |= uint64_t{1} << ordinal;
  return ordinal;
}

/// The driver calls it while initialising. It always reports success: our troubles are not the program's.
MEMTALLY_HOOK int InitializeInjection() {
  static constinit std::atomic<bool> called = false;
  if (!is_recording() || called.exchange(true)) return 1;
  const OwnWork own_work;
  char problem[512];
  if (!start_tracing(problem)) {
    send(wire::DeviceApiState{kApi, State::failed, problem});
    return 1;
  }
  active_pid = getpid();
  send(wire::DeviceApiState{kApi, State::started});
  warn_of_unknown_version();
  if (void* const driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD))
    get_device_name = reinterpret_cast<decltype(get_device_name)>(dlsym(driver, "cuDeviceGetName"));
  dlerror();
  start_flush_thread();
  std::atexit(flush_at_exit);
  return 1;
}

}  // namespace memtally::probe::cuda
