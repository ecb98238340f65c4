// Makes a signal that is meant for the job reach the program exactly once, and leave the collector running.
//
// The program shares memtally's process group, so it gets Ctrl-C and whatever is sent to the group by itself.
// Only a signal for memtally alone must be passed on, and nothing in a signal tells the two apart. So a
// witness, a process in the same group that nobody addresses, is asked whether it got the signal too.
#pragma once

#include <atomic>
#include <csignal>
#include <functional>
#include <thread>

#include "collect/descriptor.hpp"

namespace memtally::collect {

class SignalRelay {
 public:
  /// Make it before any other thread: it blocks the signals, and forks.
  SignalRelay();
  ~SignalRelay();

  /// For the program, between fork and exec: the signal state with which memtally itself was started.
  void restore_in_child() const;

  /// `wake` is called, on another thread, after each signal and when a child ends.
  void start(pid_t program, std::function<void()> wake);
  /// Call before the program is reaped, after which its pid may be another's.
  void on_program_ended() { program_ = 0; }
  /// A signal came after the program had ended.
  bool is_interrupted() const { return is_interrupted_; }

 private:
  void relay(const siginfo_t& info);
  bool witness_got(int signal);

  sigset_t watched_{};
  sigset_t original_mask_{};
  std::array<struct sigaction, 3> original_actions_{};
  pid_t witness_ = -1;
  Descriptor witness_socket_;
  std::atomic<pid_t> program_ = 0;
  std::atomic<bool> is_interrupted_ = false;
  std::atomic<bool> is_stopping_ = false;
  std::thread thread_;
};

}  // namespace memtally::collect
