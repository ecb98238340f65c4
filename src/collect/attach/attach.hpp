// Records a process that is already running, for a while.
//
// The calling process is the supervisor, as in launch/run.hpp, but it is not the program's parent. It gets
// the probe started, waits, and tells the collector to stop. The probe then leaves by itself.
#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>

#include "collect/launch/run.hpp"

namespace memtally::collect {

struct AttachOptions {
  pid_t pid = 0;
  std::optional<double> seconds;  ///< Without it, until a signal comes or the process ends.
  /// The process has started memtally and starts the probe itself, so that no ptrace is needed. Both sides
  /// send texts that end in a NUL, over memtally's standard input and output. Errors go to the latter too.
  ///
  ///     the process:  pairs of a file's name and its label (see FileLabels), and then an empty text
  ///     memtally:     an empty text, its pid, and the paths of the probe, job directory and capture
  ///     the process:  "started", once it has started the probe, and later "stopped"
  ///     memtally:     "finished", once the capture is whole
  bool is_invited = false;
  RunOptions recording;  ///< Its command is not used.
  /// Called with the capture's path once recording has begun.
  std::function<void(const std::string&)> on_attached = [](const std::string&) {};
};

/// Call it once, from a process with no other thread. It leaves signals blocked. It throws AttachError or
/// another std::exception only if nothing has been recorded.
RunResult attach(AttachOptions options);

}  // namespace memtally::collect
