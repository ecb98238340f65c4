// An idle process in the job's process group. Nobody signals it by its pid, so a signal that it gets was sent
// to the whole group.
//
// The program shares memtally's process group, so it gets Ctrl-C and whatever is sent to the group by itself.
// Only a signal for memtally alone must be passed on, and nothing in a signal tells the two apart. So the
// witness is asked whether it got the signal too.
#pragma once

#include <sys/types.h>

#include <array>
#include <csignal>
#include <cstdint>

#include "collect/launch/channel.hpp"

namespace memtally::collect {

class SignalWitness {
 public:
  /// Indexed by signal.
  using Counts = std::array<uint32_t, NSIG>;

  /// Forks, with all signals blocked. The witness ends when this process does.
  explicit SignalWitness(pid_t program);
  ~SignalWitness();
  SignalWitness(const SignalWitness&) = delete;
  SignalWitness& operator=(const SignalWitness&) = delete;

  pid_t pid() const { return pid_; }
  /// Call before it is reaped, after which its pid may be another's.
  void on_ended() { pid_ = 0; }

  /// The signals that it has got since the last call.
  Counts take_signals();

  /// While this is on, the witness continues this process whenever the program is not stopped. Whoever
  /// continues or kills the program by its own pid does not know that memtally has stopped along with it.
  void watch_program(bool is_on);

 private:
  pid_t pid_ = 0;
  Channel channel_;
};

}  // namespace memtally::collect
