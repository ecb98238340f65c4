// Adds to a capture what became known after its collector had ended.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace memtally::capture {

struct Epilogue {
  uint64_t start_unix_ns = 0;  ///< Says which run is meant, as another may have replaced the file.
  std::string stop_reason;
  uint64_t oom_kills = 0;
  int32_t oom_killed_pid = 0;  ///< Of a process that the kernel has since killed for lack of memory, or 0.
};

/// If the file cannot be changed, it stays as of its last commit, and reads as cut short.
void write_epilogue(const std::filesystem::path& path, const Epilogue& epilogue);

}  // namespace memtally::capture
