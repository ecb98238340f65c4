// Runs a program, and records it and its descendants into a capture.
//
// The calling process becomes the supervisor: it is the program's parent, relays signals and waits. All that
// can grow, crash or get stuck is in the collector, a process of its own, so the program never depends on it.
//
//     memtally run ─┬─ the program ── its descendants
//                   ├─ the job's orphans
//                   ├─ memtally-record   (collector.hpp)
//                   └─ signal-witness    (signal_witness.hpp)
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "capture/model/model.hpp"
#include "collect/launch/device_environment.hpp"

namespace memtally::collect {

/// What the collector knows at the end.
struct JobRecord {
  std::string path;  ///< Of the capture; empty if it could not be written to the end.
  capture::Run run;
  std::vector<capture::Process> processes;  ///< Without their stacks, timelines and traces.
};

struct RunOptions {
  std::vector<std::string> command;
  std::string output = "memtally.%p.db";
  bool force = false;
  double linger_seconds = 2;
  uint64_t sample_bytes = 0;
  bool all_stacks = false;
  bool holders = false;
  std::optional<uint64_t> holders_memory_bytes;
  bool armnn = false;
  DeviceOptions devices;
  std::string version;

  // These two are called in the collector's process.

  /// Called now and then during a slow finish, with the number of code addresses that are still to be named.
  std::function<void(size_t)> progress = [](size_t) {};
  /// Gives RunResult::summary.
  std::function<std::string(const JobRecord&)> summarize = [](const JobRecord&) { return ""; };
};

struct RunResult {
  int wait_status = 0;
  std::string path;
  std::string write_failure;       ///< Why the capture stops early; empty if it is whole.
  std::string stop_reason;         ///< Why recording stopped before the job ended; empty if it did not.
  std::string summary;             ///< Empty if the collector did not live to finish.
  bool was_out_of_memory = false;  ///< The kernel killed the program for lack of memory.
};

/// What is known of a run that begins now.
capture::Run describe_run(const RunOptions& options);

/// Call it once, from a process with no other thread. It lets go of stdin and stdout, and leaves signals
/// blocked. Throws LaunchError or another std::exception only if the program has not been started.
RunResult run(const RunOptions& options);

}  // namespace memtally::collect
