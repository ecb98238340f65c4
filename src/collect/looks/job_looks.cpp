#include "collect/looks/job_looks.hpp"

#include <fcntl.h>

#include <algorithm>
#include <system_error>

#include "base/descriptor.hpp"
#include "collect/process/proc_numbers.hpp"
#include "collect/rss/cgroup.hpp"

namespace memtally::collect {

uint64_t JobLooks::max_bytes() const {
  if (given_max_bytes) return *given_max_bytes;
  uint64_t free_bytes = base::ProcStatus("/proc/meminfo").bytes("MemAvailable:");
  MemoryCgroup cgroup(base::read_file("/proc/self/cgroup").value_or(""));
  cgroup.read(0);
  if (cgroup.limit_bytes() && cgroup.reading()) {
    uint64_t used_bytes = cgroup.reading()->current_bytes, cached_bytes = 0;
    for (const auto& [name, bytes] : cgroup.reading()->stat) {
      if (name.ends_with("inactive_file")) cached_bytes = std::max(cached_bytes, bytes);
    }
    used_bytes -= std::min(used_bytes, cached_bytes);
    free_bytes = std::min(free_bytes, *cgroup.limit_bytes() - std::min(*cgroup.limit_bytes(), used_bytes));
  }
  return free_bytes / 2;
}

// A request is an empty file whose name is the pid. Only the job's user can write to the directory.

void request_look(const std::filesystem::path& directory, pid_t pid) {
  const std::filesystem::path path = directory / std::to_string(pid);
  if (!base::Descriptor(open(path.c_str(), O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600)))
    throw std::system_error(errno, std::generic_category(), directory);
}

std::vector<pid_t> take_look_requests(const std::filesystem::path& directory) {
  std::vector<pid_t> pids = list_numbers(directory.c_str());
  for (const pid_t pid : pids) unlink((directory / std::to_string(pid)).c_str());
  return pids;
}

}  // namespace memtally::collect
