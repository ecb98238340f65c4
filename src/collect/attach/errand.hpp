// Sends a stopped thread to load and start the probe, and then to go on with what it was doing.
//
// The thread does all of that by itself, with a few hundred bytes of code that are written behind the end of
// a module's. One change of its registers sets it off. So memtally may be killed at any time: before that
// change nothing has happened, and after it nothing more is needed.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "collect/attach/remote_modules.hpp"

namespace memtally::collect {

/// The paths are as the process sees them.
struct Errand {
  std::string probe;
  std::string job_directory;
  /// The thread writes here why it has failed, or nothing, and then a NUL.
  std::string outcome_file;
};

/// Whether the process has come far enough in its start to have the functions that an errand calls.
bool can_run_errand(const std::vector<RemoteModule>& modules);

/// If a stopped thread is returning early from a blocking write or sendto, it is made to write the rest
/// first. That is safe at any point.
void finish_cut_write(pid_t tid, const std::vector<RemoteModule>& modules);

/// The thread must be stopped under ptrace, at a safe point. It sets off when it is detached. Returns why it
/// cannot be sent, or an empty text.
std::string send_on_errand(pid_t tid, const Errand& errand, const RemoteMemory& memory,
                           const std::vector<RemoteModule>& modules);

}  // namespace memtally::collect
