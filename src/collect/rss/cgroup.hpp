// The memory controller of a process's control group, version 1 or 2.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>

#include "capture/model/model.hpp"

namespace memtally::collect {

class MemoryCgroup {
 public:
  /// `membership` is the text of the process's /proc/PID/cgroup. `root` is where the hierarchies are mounted.
  explicit MemoryCgroup(std::string_view membership, std::filesystem::path root = "/sys/fs/cgroup");

  /// The tightest of its own and its ancestors', as of the last reading.
  std::optional<uint64_t> limit_bytes() const { return limit_bytes_; }

  /// Reads the limit, and the usage of the group that has it.
  void read(uint64_t now_ns);
  /// The last reading. A kill frees memory, so after one, only a reading that is as high, or at the limit,
  /// replaces the one before.
  const std::optional<capture::CgroupMemory>& reading() const { return reading_; }

  /// Call at each poll. True when the group has gone half of the way to its limit since this last was true,
  /// or since `forget_approach`. The page cache can keep a group at its limit, so the job's growth counts
  /// too.
  bool has_approached_limit(uint64_t job_rss_bytes);
  /// Starts again from what the next poll finds.
  void forget_approach() { approach_.reset(); }

  /// How many processes the kernel has killed in it, for lack of memory, since this was made.
  uint64_t oom_kills() const;
  /// Returns true once for each of those kills.
  bool take_oom_kill();

 private:
  struct Approach {
    uint64_t current_bytes;
    uint64_t job_rss_bytes;
  };

  void find_limit();
  std::optional<uint64_t> current_bytes() const;
  uint64_t all_oom_kills() const;

  bool is_v1_ = false;
  std::filesystem::path root_;
  std::filesystem::path directory_;
  std::filesystem::path limited_directory_;  ///< Its own if there is no limit.
  std::optional<uint64_t> limit_bytes_;
  std::optional<capture::CgroupMemory> reading_;
  std::optional<Approach> approach_;
  uint64_t earlier_kills_ = 0;
  uint64_t taken_kills_ = 0;
};

}  // namespace memtally::collect
