#include "analysis/memory/cgroup_parts.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <initializer_list>
#include <string_view>

#include "analysis/units.hpp"

namespace memtally::analysis {

std::optional<CgroupParts> cgroup_parts(const capture::CgroupMemory& cgroup) {
  const auto first_of = [&](std::initializer_list<std::string_view> names) -> std::optional<uint64_t> {
    for (const std::string_view name : names) {
      for (const auto& [key, value] : cgroup.stat) {
        if (key == name) return value;
      }
    }
    return {};
  };
  // Version 2's name comes first. In version 1, only the "total_" lines include the groups below.
  const auto anonymous = first_of({"anon", "total_rss", "rss"});
  const auto files = first_of({"file", "total_cache", "cache"});
  if (!anonymous || !files) return {};
  const uint64_t shared = std::min(*files, first_of({"total_shmem", "shmem"}).value_or(0));
  const auto kernel = first_of({"kernel"});
  const uint64_t rest = cgroup.current_bytes - std::min(cgroup.current_bytes, *anonymous + *files);
  return CgroupParts{*anonymous, *files - shared, shared,
                     kernel ? *kernel + first_of({"sock"}).value_or(0) : rest};
}

std::string cgroup_text(const capture::Run& run) {
  const auto limit = run.memory_limit_bytes;
  std::string text = limit ? fmt::format(" Its cgroup allows {}.", bytes_text(*limit)) : "";
  if (!run.cgroup) return text;
  text += fmt::format(" {} held {} when last read, {} into the run",
                      limit ? "The cgroup" : "Its cgroup, which has no known limit,",
                      bytes_text(run.cgroup->current_bytes), duration_text(run.cgroup->time_ns));
  if (const auto parts = cgroup_parts(*run.cgroup)) {
    text +=
        fmt::format(": {} anonymous, {} page cache, {} tmpfs and shared memory, {} kernel{}",
                    bytes_text(parts->anonymous), bytes_text(parts->page_cache), bytes_text(parts->shared),
                    bytes_text(parts->kernel), limit ? ". All of these count towards the limit" : "");
  }
  return text + ".";
}

std::string sign_of_shortage(const capture::Run& run) {
  if (!run.cgroup) return "";
  if (run.cgroup->oom_kills > 0) {
    return fmt::format("the kernel had already killed {} in the cgroup for it",
                       count_text(run.cgroup->oom_kills, "process", "processes"));
  }
  const auto parts = cgroup_parts(*run.cgroup);
  if (!parts || !run.memory_limit_bytes) return "";
  // Any job that reads enough files fills its cgroup with page cache and the kernel's caches, and is not
  // killed for that.
  const uint64_t held = parts->anonymous + parts->shared;
  const uint64_t limit = *run.memory_limit_bytes;
  if (held < limit - limit / 10) return "";
  return fmt::format("memory that the kernel cannot drop had reached {} of the limit",
                     share_text(held, limit));
}

}  // namespace memtally::analysis
