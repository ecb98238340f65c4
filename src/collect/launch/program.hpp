// Finds and starts the program that is to be recorded.
#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include "collect/launch/channel.hpp"
#include "collect/launch/signal_relay.hpp"
#include "collect/launch/variables.hpp"

namespace memtally::collect {

/// The program cannot be run. `status` is a shell's: 126, or 127 if it was not found.
struct LaunchError : std::runtime_error {
  LaunchError(const std::string& message, int status) : std::runtime_error(message), status(status) {}
  int status;
};

/// Searches PATH as a shell does. Throws LaunchError.
std::string find_program(const std::string& name);

/// A child that waits before its exec, so that its pid can be in the capture's name, and so that it never
/// runs if the capture cannot be made.
class HeldProgram {
 public:
  /// Make it before any other thread.
  HeldProgram(const std::string& path, const std::vector<std::string>& command, const Variables& variables,
              const BlockedSignals& signals);
  ~HeldProgram();

  pid_t pid() const { return pid_; }
  /// Returns once the program is running. Throws LaunchError.
  void release();

 private:
  std::string name_;
  pid_t pid_ = -1;
  Channel channel_;
  bool is_running_ = false;
};

}  // namespace memtally::collect
