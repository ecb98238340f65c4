// What a memory cgroup's total was made of. All of it counts towards the limit, although a process's RSS
// shows neither the page cache, nor files in tmpfs that nobody maps, nor the kernel's memory.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "capture/model/model.hpp"

namespace memtally::analysis {

struct CgroupParts {
  uint64_t anonymous = 0;
  uint64_t page_cache = 0;  ///< Without `shared`. The kernel can drop it to make room.
  uint64_t shared = 0;      ///< Files in tmpfs, and shared memory.
  uint64_t kernel = 0;      ///< Where memory.stat has no line for it, the rest of the total.
};

/// From the memory.stat of either version. Nothing if that lacks the lines.
std::optional<CgroupParts> cgroup_parts(const capture::CgroupMemory& cgroup);

/// Sentences on the run's limit and its cgroup's last total, each after a space. Empty if neither is known.
std::string cgroup_text(const capture::Run& run);

/// Why lack of memory is the likely cause of the run's sudden end, as a clause. Empty if nothing shows that.
std::string sign_of_shortage(const capture::Run& run);

}  // namespace memtally::analysis
