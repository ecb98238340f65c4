#include "probe/adapters/cuda/flusher.hpp"

#include <pthread.h>

#include <atomic>
#include <csignal>

#include "probe/adapters/cuda/devices.hpp"
#include "probe/adapters/cuda/injection.hpp"
#include "wire/futex.hpp"

namespace memtally::probe::cuda {
namespace {

/// CUPTI's own timer delivers only full buffers, which would leave a live report and a killed process short.
constexpr uint64_t kFlushPeriodNs = 100'000'000;
constexpr uint64_t kFlusherPatienceNs = 2'000'000'000;

// A caller adds its chore and then takes the next number. The thread says up to which number it has served.
constinit std::atomic<uint32_t> wanted_chores = 0;
constinit std::atomic<uint32_t> last_asked = 0;
constinit std::atomic<uint32_t> last_served = 0;
/// False while the thread is absent or overdue, so that a call that hangs delays the program only once.
constinit std::atomic<bool> flusher_answers = false;
constinit bool has_flusher = false;

/// Returns whether records were turned off. Each step checks that they are still ours: if a step hangs and
/// the program goes on, the next must not disturb the program's own trace.
bool do_chores(uint32_t chores) {
  if (!is_active() || (chores == 0 && is_exiting())) return false;
  name_new_devices();
  if (holds_records()) flush_activity(chores == 0 ? 0 : CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  if (chores != static_cast<uint32_t>(Chore::stop_records)) return false;
  // Before CUDA 13 this can hang, which is why the records were collected first.
  disable_activity();
  if (holds_records()) flush_activity(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  return true;
}

void* run_flusher(void* /*unused*/) {
  const ScopedIgnoreAllocations ignored;
  pthread_setname_np(pthread_self(), "memtally-cupti");
  bool has_stopped_records = false;
  while (is_active()) {
    wire::futex_wait(last_asked, last_served, kFlushPeriodNs);
    if (!is_exiting()) allow_calls_during_capture();
    const uint32_t asked = last_asked;
    const uint32_t chores = wanted_chores.exchange(0);
    // No flush may begin between a handover's last one and the moment when the program takes the records.
    if (!has_stopped_records || !holds_records()) has_stopped_records = do_chores(chores);
    last_served = asked;
    flusher_answers = true;
    wire::futex_wake_all(last_served);
  }
  last_served = UINT32_MAX;
  wire::futex_wake_all(last_served);
  return nullptr;
}

}  // namespace

void start_flusher() {
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t thread{};
  if (pthread_create(&thread, nullptr, run_flusher, nullptr) == 0) {
    flusher_answers = has_flusher = true;
    pthread_detach(thread);
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

bool ask_flusher(Chore chore) {
  if (!flusher_answers) return false;
  wanted_chores |= static_cast<uint32_t>(chore);
  const uint32_t number = ++last_asked;
  wire::futex_wake_all(last_asked);
  const uint64_t deadline_ns = monotonic_ns() + kFlusherPatienceNs;
  for (uint32_t served = last_served; served < number; served = last_served) {
    const uint64_t now_ns = monotonic_ns();
    if (now_ns >= deadline_ns) {
      flusher_answers = false;
      return false;
    }
    wire::futex_wait(last_served, served, deadline_ns - now_ns);
  }
  return true;
}

bool get_done(Chore chore) {
  if (has_flusher) return ask_flusher(chore);
  const ScopedIgnoreAllocations ignored;
  do_chores(static_cast<uint32_t>(chore));
  return true;
}

}  // namespace memtally::probe::cuda
