// The memory controller of a process's control group, version 1 or 2.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>

namespace memtally::collect {

class MemoryCgroup {
 public:
  /// `membership` is the text of the process's /proc/PID/cgroup. `root` is where the hierarchies are mounted.
  explicit MemoryCgroup(std::string_view membership, std::filesystem::path root = "/sys/fs/cgroup");

  /// The tightest of its own and its ancestors'.
  std::optional<uint64_t> limit_bytes() const;

  /// How many processes the kernel has killed in it, for lack of memory, since this was made.
  uint64_t oom_kills() const;
  /// True once for each of those.
  bool claim_oom_kill();

 private:
  uint64_t all_oom_kills() const;

  bool is_v1_ = false;
  std::filesystem::path root_;
  std::filesystem::path directory_;
  uint64_t earlier_kills_ = 0;
  uint64_t claimed_kills_ = 0;
};

}  // namespace memtally::collect
