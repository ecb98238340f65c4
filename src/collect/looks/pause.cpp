#include "collect/looks/pause.hpp"

#include <absl/container/flat_hash_set.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <span>
#include <utility>

#include "collect/looks/interrupted_calls.hpp"
#include "collect/loop/time_budget.hpp"
#include "collect/process/proc_numbers.hpp"

namespace memtally::collect {
namespace {

/// A thread that waits for a disk, or for its vfork child, stops only afterwards. The look goes on without
/// it.
constexpr uint64_t kMaxStoppingNs = 500 * kMillisecond;

void die_after(uint64_t ns) {
  sigevent event{};
  event.sigev_notify = SIGEV_SIGNAL;
  event.sigev_signo = SIGKILL;
  timer_t timer{};
  constexpr uint64_t kSecond = 1000 * kMillisecond;
  const itimerspec when{.it_value = {static_cast<time_t>(ns / kSecond), static_cast<long>(ns % kSecond)}};
  if (timer_create(CLOCK_MONOTONIC, &event, &timer) != 0 || timer_settime(timer, 0, &when, nullptr) != 0)
    _exit(1);
}

/// An exec kills the process's other threads, and waits until their tracer has collected them. Meanwhile it
/// holds a lock for which the tracer may be waiting in PTRACE_SEIZE. So they are collected by a signal
/// handler.
class EndedThreads {
 public:
  static void collect_from_now_on() {
    struct sigaction action {};
    action.sa_handler = collect;
    action.sa_flags = SA_RESTART | SA_NOCLDSTOP;
    sigaction(SIGCHLD, &action, nullptr);
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, SIGCHLD);
    sigprocmask(SIG_UNBLOCK, &only, nullptr);
  }

  /// Call before seizing it. False if there is no room.
  static bool watch(pid_t tid) {
    if (count_ == tids_.size()) return false;
    tids_[count_] = tid;
    ++count_;
    return true;
  }

 private:
  static void collect(int) {
    const int saved_errno = errno;
    for (const pid_t tid : std::span(tids_).first(count_)) {
      // A tracer is told of stops even if it does not ask, and those must stay as they are.
      siginfo_t info{};
      if (waitid(P_PID, tid, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0 && info.si_pid != 0 &&
          info.si_code != CLD_TRAPPED)
        waitid(P_PID, tid, &info, WEXITED | WNOHANG | __WALL);
    }
    errno = saved_errno;
  }

  static inline std::array<pid_t, PauseRecord::kMaxThreads> tids_;
  static inline std::atomic<size_t> count_;
};

class Tracer {
 public:
  Tracer(const ProcFiles& files, const wire::LookAddresses& addresses, PauseRecord& record)
      : tasks_(files.thread_folder()),
        repairs_(files.mappings(), addresses.finish_transfer),
        record_(record) {}

  /// Returns 0, or the reason why the process cannot be traced.
  int stop_all() {
    const uint64_t end_ns = monotonic_ns() + kMaxStoppingNs;
    // A thread that is still running may start another.
    for (size_t first = 0; monotonic_ns() < end_ns; first = threads_.size()) {
      if (const int error = seize_new(); error != 0 && first == 0) return error;
      if (first == threads_.size()) break;
      for (Traced& thread : std::span(threads_).subspan(first)) interrupt(thread);
      while (notice_stops() && monotonic_ns() < end_ns) usleep(20);
    }
    for (const Traced& thread : threads_) {
      if (thread.state == State::gone) continue;
      const bool has_room = record_.thread_count < PauseRecord::kMaxThreads;
      if (has_room) record_.threads[record_.thread_count++] = thread.found;
      record_.running_threads += thread.state != State::stopped || !has_room;
    }
    return record_.thread_count == 0 ? ESRCH : 0;
  }

  /// A thread that was left asleep stops too if a signal comes for it. True while an interrupted one has not.
  bool notice_stops() {
    bool is_waiting = false;
    for (Traced& thread : threads_) {
      if (thread.state != State::asleep && thread.state != State::interrupted) continue;
      // Until a stop has been waited for, the kernel delivers its signal even if the tracer dies.
      siginfo_t info{};
      if (waitid(P_PID, thread.found.tid, &info, WSTOPPED | WEXITED | WNOHANG | WNOWAIT | __WALL) != 0 ||
          (info.si_pid != 0 && info.si_code != CLD_TRAPPED)) {
        thread.state = State::gone;
      } else if (info.si_pid != 0) {
        repairs_.read_and_repair(thread.found);
        thread.state = State::stopped;
        thread.signal = info.si_status >> 8 == 0 ? info.si_status : 0;
      }
      is_waiting |= thread.state == State::interrupted;
    }
    return is_waiting;
  }

  void resume_stopped() {
    for (Traced& thread : threads_) {
      if (thread.state != State::stopped) continue;
      // A signal for the process goes to its first thread, and should interrupt that one's call. But once it
      // is pending, any thread that goes on may take it.
      const bool is_first = &thread == &threads_.front();
      const uint64_t pending = pending_handlers(thread, is_first);
      if (pending != 0) repairs_.leave_transfer_short(thread.found.tid);
      ptrace(PTRACE_DETACH, thread.found.tid, nullptr, static_cast<long>(std::exchange(thread.signal, 0)));
      thread.state = State::gone;
      for (int naps = 0; is_first && naps < 100 && (pending & pending_handlers(thread, true)) != 0; ++naps)
        usleep(500);
    }
  }

 private:
  enum class State { untraced, asleep, interrupted, stopped, gone };
  struct Traced {
    std::string folder;
    holders::Thread found;
    State state = State::untraced;
    int signal = 0;  ///< That it was about to receive.
  };

  /// The signals whose handlers the thread is about to run, with a bit for each.
  static uint64_t pending_handlers(const Traced& thread, bool with_shared) {
    const base::ProcStatus status(thread.folder + "/status");
    const auto set = [&](const char* label) {
      return std::strtoull(std::string(status.field(label)).c_str(), nullptr, 16);
    };
    const uint64_t taken = thread.signal != 0 ? uint64_t{1} << (thread.signal - 1) : 0;
    return (taken | ((set("SigPnd:") | (with_shared ? set("ShdPnd:") : 0)) & ~set("SigBlk:"))) &
           set("SigCgt:");
  }

  /// Seizing a thread does not disturb it.
  int seize_new() {
    int error = 0;
    for (const pid_t number : list_numbers(tasks_.c_str())) {
      if (!seen_.insert(number).second) continue;
      Traced thread{tasks_ + std::to_string(number), {.tid = pid_of_proc_number(number)}};
      const bool is_wanted = kCanRepairCalls && EndedThreads::watch(thread.found.tid);
      if (is_wanted && ptrace(PTRACE_SEIZE, thread.found.tid, nullptr, nullptr) == 0) {
        thread.state = State::asleep;
      } else if (is_wanted) {
        const int refusal = errno;
        const base::ProcStatus status(thread.folder + "/status");
        // The first thread stays in the list when it has ended.
        if (refusal == ESRCH || status.bytes("VmSize:") == 0) continue;
        error = status.number("TracerPid:").value_or(0) != 0 ? EBUSY : refusal;
      }
      threads_.push_back(std::move(thread));
    }
    return error;
  }

  static void interrupt(Traced& thread) {
    const BlockedCall call = blocked_call(base::read_file(thread.folder + "/syscall").value_or(""));
    thread.found.registers[holders::Thread::kStackPointer] = call.stack_pointer;
    thread.found.registers[holders::Thread::kInstructionPointer] = call.instruction_pointer;
    if (thread.state == State::asleep && can_be_resumed(call) &&
        ptrace(PTRACE_INTERRUPT, thread.found.tid, nullptr, nullptr) == 0)
      thread.state = State::interrupted;
  }

  std::string tasks_;
  CallRepairs repairs_;
  PauseRecord& record_;
  absl::flat_hash_set<pid_t> seen_;
  std::vector<Traced> threads_;
};

}  // namespace

void hold_process(const ProcFiles& files, const wire::LookAddresses& addresses, uint64_t deadline_ns,
                  PauseRecord& record, wire::JobPage& job) {
  die_after(deadline_ns);
  EndedThreads::collect_from_now_on();
  Tracer tracer(files, addresses, record);
  const uint64_t start_ns = monotonic_ns();
  if (const int error = tracer.stop_all()) {
    record.error.store(error);
    return job.wake_collector();
  }
  uint32_t phase = PauseRecord::stopping;
  record.phase.compare_exchange_strong(phase, PauseRecord::stopped);
  job.wake_collector();
  for (; record.phase.load() == PauseRecord::stopped && !job.is_collector_gone(); tracer.notice_stops())
    wire::futex_wait(record.phase, PauseRecord::stopped, kMillisecond);
  tracer.resume_stopped();
  if (record.phase.load() == PauseRecord::released) record.pause_ns.store(monotonic_ns() - start_ns);
  job.wake_collector();
  // The call of a thread that stops late needs its repair too.
  for (bool is_waiting = true; is_waiting; tracer.resume_stopped()) {
    is_waiting = tracer.notice_stops();
    if (is_waiting) usleep(1000);
  }
}

}  // namespace memtally::collect
