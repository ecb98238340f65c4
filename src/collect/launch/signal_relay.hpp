// Makes a signal that is meant for the job reach the program exactly once, and leave memtally running.
//
// Each signal waits a moment in a queue, since Slurm and systemd signal a job's processes one by one. It is
// then passed on, unless the witness got it too: in that case so did the program.
#pragma once

#include <csignal>
#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include "base/descriptor.hpp"
#include "collect/launch/signal_witness.hpp"

namespace memtally::collect {

/// Blocks every signal for good, in this process and in those that it forks.
class BlockedSignals {
 public:
  BlockedSignals();

  /// For the program, between fork and exec: the signal state with which memtally itself was started.
  void restore_in_child() const;

 private:
  sigset_t original_mask_{};
  struct sigaction original_child_action_ {};
};

class SignalRelay {
 public:
  /// The signals must be blocked. Throws std::system_error.
  SignalRelay(pid_t program, SignalWitness& witness);

  /// Readable when a signal has come, SIGCHLD included.
  int descriptor() const { return signals_.get(); }
  /// Takes the signals that have come, and passes on those that are due.
  void relay();
  /// When `relay` must be called again, even if no signal comes.
  std::optional<int> timeout_ms() const;

  /// Stops this process with the same signal, as a shell waits for that. Returns once it is continued.
  void on_program_stopped(int signal);
  /// Call before the program is reaped, after which its pid may be another's.
  void on_program_ended();
  /// After the program had ended, a signal came that would have ended it.
  bool is_interrupted() const { return is_interrupted_; }

 private:
  struct Received {
    siginfo_t info;
    uint64_t time_ns;
    bool was_for_group = false;
  };
  /// A signal that the witness got.
  struct Witnessed {
    int signal;
    uint32_t count;
    uint64_t time_ns;
  };

  void receive();
  void ask_witness();
  bool has_reached_program(const Received& received) const;
  bool pass_on(Received& received) const;

  pid_t program_;
  SignalWitness& witness_;
  base::Descriptor signals_;
  std::deque<Received> queue_;
  std::vector<Witnessed> unmatched_;
  bool is_interrupted_ = false;
};

}  // namespace memtally::collect
