#include "collect/launch/signal_relay.hpp"

#include <sys/signalfd.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "collect/loop/time_budget.hpp"

namespace memtally::collect {
namespace {

/// Signals to memtally and to the witness that are no further apart than this were meant for the whole job.
constexpr uint64_t kSameSignalNs = 50 * kMillisecond;

sigset_t all_signals() {
  sigset_t all;
  sigfillset(&all);
  return all;
}

bool is_stop_signal(int signal) { return signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU; }

bool ends_a_process(int signal) {
  return !is_stop_signal(signal) && signal != SIGCONT && signal != SIGCHLD && signal != SIGWINCH &&
         signal != SIGURG;
}

/// sigqueue, tgkill and timers can only address one process.
bool may_be_for_group(const siginfo_t& info) { return info.si_code == SI_USER || info.si_code > 0; }

bool is_sent_by(const siginfo_t& info, pid_t pid) {
  return (info.si_code == SI_USER || info.si_code == SI_QUEUE || info.si_code == SI_TKILL) &&
         info.si_pid == pid;
}

void stop_this_process(int signal) {
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, signal);
  std::signal(signal, SIG_DFL);
  kill(getpid(), signal);
  sigprocmask(SIG_UNBLOCK, &only, nullptr);
  sigprocmask(SIG_BLOCK, &only, nullptr);
}

}  // namespace

BlockedSignals::BlockedSignals() {
  const sigset_t all = all_signals();
  sigprocmask(SIG_BLOCK, &all, &original_mask_);
  // An ignored SIGCHLD would lose the program's status.
  struct sigaction action {};
  action.sa_handler = SIG_DFL;
  sigaction(SIGCHLD, &action, &original_child_action_);
}

void BlockedSignals::restore_in_child() const {
  sigaction(SIGCHLD, &original_child_action_, nullptr);
  sigprocmask(SIG_SETMASK, &original_mask_, nullptr);
}

SignalRelay::SignalRelay(pid_t program, SignalWitness& witness) : program_(program), witness_(witness) {
  const sigset_t all = all_signals();
  signals_ = base::Descriptor(signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK));
  if (!signals_) throw std::system_error(errno, std::generic_category(), "cannot wait for signals");
}

void SignalRelay::receive() {
  const sigset_t all = all_signals();
  const timespec at_once{};
  for (siginfo_t info{}; sigtimedwait(&all, &info, &at_once) > 0;) {
    const int signal = info.si_signo;
    // As in the kernel, and so in the witness, a stop and a continuation cancel each other while they wait.
    if (signal == SIGCONT)
      std::erase_if(queue_, [](const Received& each) { return is_stop_signal(each.info.si_signo); });
    if (is_stop_signal(signal))
      std::erase_if(queue_, [](const Received& each) { return each.info.si_signo == SIGCONT; });

    const bool is_about_a_child = signal == SIGCHLD && info.si_code > 0;
    if (is_about_a_child || is_sent_by(info, getpid()) ||
        (signal == SIGCONT && is_sent_by(info, witness_.pid())))
      continue;
    if (program_ != 0) {
      queue_.push_back({info, monotonic_ns()});
    } else if (is_stop_signal(signal)) {
      stop_this_process(signal);
    } else {
      is_interrupted_ |= ends_a_process(signal);
    }
  }
}

void SignalRelay::ask_witness() {
  const SignalWitness::Counts counts = witness_.take_signals();
  const uint64_t now_ns = monotonic_ns();
  for (int signal = 1; signal < NSIG; ++signal) {
    if (counts[signal] > 0) unmatched_.push_back({signal, counts[signal], now_ns});
  }
  // What was sent to the group while the witness was being asked must be matched too.
  receive();
  for (Witnessed& witnessed : unmatched_) {
    // Only real-time signals are counted. One of the others stands for all that came together, as when
    // `timeout` signals its child and then the group.
    const bool is_counted = witnessed.signal >= SIGRTMIN;
    for (Received& received : queue_) {
      if (received.info.si_signo != witnessed.signal || !may_be_for_group(received.info) ||
          received.time_ns > witnessed.time_ns + kSameSignalNs ||
          (is_counted && (received.was_for_group || witnessed.count == 0)))
        continue;
      received.was_for_group = true;
      witnessed.count -= witnessed.count > 0;
    }
  }
  std::erase_if(unmatched_, [&](const Witnessed& witnessed) {
    return witnessed.count == 0 || witnessed.time_ns + kSameSignalNs < now_ns;
  });
}

bool SignalRelay::has_reached_program(const Received& received) const {
  return received.was_for_group && getpgid(program_) == getpgrp();
}

/// False if the program's queue of signals is full.
bool SignalRelay::pass_on(Received& received) const {
  const int signal = received.info.si_signo;
  if (has_reached_program(received) || is_sent_by(received.info, program_)) return true;
  // This keeps the signal's value and its sender.
  if (received.info.si_code == SI_QUEUE)
    return syscall(SYS_rt_sigqueueinfo, program_, signal, &received.info) == 0 || errno != EAGAIN;
  kill(program_, signal);
  return true;
}

void SignalRelay::relay() {
  receive();
  if (timeout_ms() != 0) return;
  const uint64_t due_ns = monotonic_ns() - kSameSignalNs;
  ask_witness();
  for (; !queue_.empty() && queue_.front().time_ns <= due_ns; queue_.pop_front()) {
    if (pass_on(queue_.front())) continue;
    queue_.front().time_ns = monotonic_ns();
    return;
  }
}

std::optional<int> SignalRelay::timeout_ms() const {
  if (queue_.empty()) return {};
  const uint64_t left_ns = kSameSignalNs - std::min(kSameSignalNs, monotonic_ns() - queue_.front().time_ns);
  return static_cast<int>((left_ns + kMillisecond - 1) / kMillisecond);
}

void SignalRelay::on_program_stopped(int signal) {
  // A SIGCONT that is on its way to the program must not wait in a stopped process.
  ask_witness();
  const auto will_continue = [&](const Received& each) {
    return each.info.si_signo == SIGCONT && !has_reached_program(each);
  };
  if (std::ranges::any_of(queue_, will_continue)) return;
  witness_.watch_program(true);
  stop_this_process(signal);
  witness_.watch_program(false);
}

void SignalRelay::on_program_ended() {
  // The signal that ended the program is no reason to give up on its descendants.
  receive();
  queue_.clear();
  program_ = 0;
}

}  // namespace memtally::collect
