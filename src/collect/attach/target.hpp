// The process that is to be attached to: whether it can be, and how it can reach memtally's files.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <stdexcept>
#include <string>
#include <vector>

#include "collect/loop/job_socket.hpp"
#include "collect/process/proc_files.hpp"

namespace memtally::collect {

/// "cannot attach to 4711: it is stopped".
struct AttachError : std::runtime_error {
  AttachError(pid_t pid, const std::string& reason);
};

/// Why the kernel has refused to let the process be traced, with the setting that decides it.
std::string why_tracing_is_refused(const ProcFiles& files);

class Target {
 public:
  /// Throws AttachError if there is no such process.
  explicit Target(pid_t pid);
  Target(const Target&) = delete;
  Target& operator=(const Target&) = delete;

  /// Throws AttachError for all that can be told without touching the process.
  void check_from_outside();

  pid_t pid() const { return pid_; }
  const ProcFiles& files() const { return files_; }
  const JobGuest& guest() const { return guest_; }
  /// Its environment, like `environ`.
  const char* const* variables() const { return variables_.data(); }

  /// What the process calls a path under `guest().root`.
  std::string own_name_of(const std::filesystem::path& path) const;
  /// The name under which it can load the probe. If it cannot read the installed one, that is copied into the
  /// job's directory.
  std::string reachable_probe(const std::filesystem::path& job_directory) const;

 private:
  pid_t pid_;
  ProcFiles files_;
  JobGuest guest_;
  std::string environment_;
  std::vector<const char*> variables_;
  std::string loaded_probe_;  ///< From an earlier attach.
};

}  // namespace memtally::collect
