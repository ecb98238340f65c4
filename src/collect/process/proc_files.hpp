// What /proc says of another process. Any of it can fail at any time, as the process may be gone.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/proc_status.hpp"

namespace memtally::collect {

uint64_t page_bytes();
inline uint64_t page_floor(uint64_t address) { return address & -page_bytes(); }
inline uint64_t page_ceiling(uint64_t address) { return page_floor(address + page_bytes() - 1); }

struct MemoryStatus {
  uint64_t rss_bytes = 0;
  uint64_t peak_rss_bytes = 0;  ///< gVisor gives 0 for this, and for all after `vm_bytes`.
  uint64_t vm_bytes = 0;
  uint64_t swap_bytes = 0;
  uint64_t hugetlb_bytes = 0;
  uint64_t anonymous_bytes = 0;  ///< Of RSS. The rest is files and shared memory.

  // Only from `status_with_faults`.
  uint64_t faults = 0;
  uint64_t stack_start = 0;  ///< An exec moves it. It is 0 during one, and for another user's process.
};

/// How much of a process's RSS is its alone.
struct SharedMemory {
  uint64_t rss_bytes = 0;
  uint64_t anonymous_bytes = 0;
  uint64_t pss_bytes = 0;
  uint64_t private_bytes = 0;
};

/// A line of maps.
struct Mapping {
  uint64_t begin = 0;
  uint64_t end = 0;
  uint64_t offset = 0;
  uint64_t inode = 0;
  bool is_accessible = false;
  bool is_writable = false;
  bool is_executable = false;
  bool is_shared = false;
  std::string name;        ///< A path, a label in brackets, or empty.
  uint64_t rss_bytes = 0;  ///< Only from smaps.
  /// Of a private file, the pages that were written and so copied. From smaps, or from Residency.
  uint64_t copied_bytes = 0;

  bool is_file() const { return name.starts_with('/'); }
};

class ProcFiles {
 public:
  explicit ProcFiles(pid_t pid);

  /// Nothing while the process has no memory: see `is_gone`.
  std::optional<MemoryStatus> status();
  std::optional<MemoryStatus> status_with_faults();
  /// Whether the last `status` found that it had ended.
  bool is_gone() const { return is_gone_; }
  /// As waitpid would give it, for a process that has ended and has not been reaped.
  std::optional<int> wait_status() const;

  /// The processor time that it has used. Nothing if that cannot be read.
  std::optional<uint64_t> processor_ns() const;
  /// Whether job control has stopped it. Nothing if that cannot be read.
  std::optional<bool> is_stopped() const;
  /// Whether its resource usage may include that of a child.
  bool has_reaped_children() const;

  /// With sizes, the kernel walks every page table.
  std::vector<Mapping> mappings(bool with_sizes = false) const;
  /// The kernel walks every page table for this too.
  std::optional<SharedMemory> shared_memory() const;
  std::vector<std::string> command() const;
  /// 0 if it is not known.
  pid_t parent_pid() const;
  /// A field of /proc/PID/stat, by its number in proc(5). 0 if it cannot be read.
  uint64_t stat_number(size_t number) const;

  /// A text that a fork keeps and an exec changes: the auxiliary vector, which holds the image's random
  /// addresses. It is empty while the process has no memory, and kHiddenImage if it is another user's.
  std::string image_id() const;
  static constexpr std::string_view kHiddenImage = "hidden";

  /// With a folder for each thread.
  std::string thread_folder() const { return leader_directory_ + "task/"; }
  std::string path(std::string_view name) const { return directory_ + std::string(name); }

 private:
  bool move_to_live_thread();
  std::vector<std::string> stat_fields() const;

  pid_t pid_;
  std::string leader_directory_;
  std::string directory_;  ///< That of a thread that has the process's memory.
  bool is_gone_ = false;
};

/// The command of a process that has been running for a while. One that has set its title pads it with
/// blanks.
std::vector<std::string> shown_command(const ProcFiles& files);

}  // namespace memtally::collect
