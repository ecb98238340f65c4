// What can be learnt from outside about a process image that has not connected.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "collect/process/proc_files.hpp"

namespace memtally::collect {

struct ExternalInfo {
  std::string image_id;  ///< See ProcFiles::image_id.
  std::vector<std::string> command;
  std::string executable;
  bool is_forked = false;              ///< It is a copy of its parent, and has not called exec.
  uint64_t parent_peak_rss_bytes = 0;  ///< If it is forked.
  std::string not_recorded;            ///< Why it will never connect. Empty if it yet may.
};

/// Nothing while the process has no memory of its own: in an exec, after a vfork, or once it has ended.
/// `job_directory` is what the probe would have to find in the environment.
std::optional<ExternalInfo> read_external_info(const ProcFiles& files, const std::string& job_directory);

}  // namespace memtally::collect
