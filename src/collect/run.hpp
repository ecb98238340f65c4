// Runs a program, and records it and its descendants into a capture.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "capture/model.hpp"
#include "collect/device_environment.hpp"

namespace memtally::collect {

struct RunOptions {
  std::vector<std::string> command;
  std::string output = "memtally.%p.db";
  bool force = false;
  double linger_seconds = 2;
  uint64_t sample_bytes = 0;
  bool armnn = false;
  DeviceOptions devices;
  std::string version;
  /// Called now and then during a slow finish, with the number of code addresses that are still to be named.
  std::function<void(size_t)> progress = [](size_t) {};
};

struct RunResult {
  int wait_status = 0;
  std::string path;
  std::string write_failure;  ///< Why the capture stops early; empty if it is whole.
  capture::Run run;
  std::vector<capture::Process> processes;  ///< Without their stacks, timelines and traces.
};

/// Call it once, from a process with no other thread. It lets go of stdin and stdout, and leaves signals
/// blocked. Throws LaunchError or another std::exception only if the program has not been started.
RunResult run(const RunOptions& options);

}  // namespace memtally::collect
