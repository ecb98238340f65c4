#include "collect/rss/cgroup.hpp"

#include <absl/strings/str_split.h>

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "base/proc_status.hpp"

namespace memtally::collect {

MemoryCgroup::MemoryCgroup(std::string_view membership, std::filesystem::path root) : root_(std::move(root)) {
  std::filesystem::path group;
  for (const absl::string_view line : absl::StrSplit(std::string(membership), '\n')) {
    // "number:controllers:path", with no controllers for version 2.
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3 || is_v1_) continue;
    is_v1_ = ("," + fields[1] + ",").find(",memory,") != std::string::npos;
    if (is_v1_ || fields[1].empty()) group = std::filesystem::path(fields[2]).relative_path();
  }
  if (is_v1_) root_ /= "memory";
  // A container sees its own group at the root, under the name that it has on the host.
  std::error_code error;
  directory_ = !group.empty() && std::filesystem::exists(root_ / group, error) ? root_ / group : root_;
  earlier_kills_ = all_oom_kills();
  find_limit();
}

void MemoryCgroup::find_limit() {
  constexpr uint64_t kUnlimited = uint64_t{1} << 62;
  limit_bytes_.reset();
  limited_directory_ = directory_;
  for (auto group = directory_;; group = group.parent_path()) {
    const std::string text =
        base::read_file(group / (is_v1_ ? "memory.limit_in_bytes" : "memory.max")).value_or("");
    // Of two equal limits, the outer group's is reached first.
    if (const auto limit = base::number_after(text, "");
        limit && *limit <= limit_bytes_.value_or(kUnlimited)) {
      limit_bytes_ = limit;
      limited_directory_ = group;
    }
    if (group == root_ || group == group.parent_path()) break;
  }
}

std::optional<uint64_t> MemoryCgroup::current_bytes() const {
  const char* name = is_v1_ ? "memory.usage_in_bytes" : "memory.current";
  return base::number_after(base::read_file(limited_directory_ / name).value_or(""), "");
}

void MemoryCgroup::read(uint64_t now_ns) {
  // A group that has been removed keeps its last reading.
  if (!current_bytes() && reading_) return;
  find_limit();
  const std::optional<uint64_t> current = current_bytes();
  if (!current) return;
  const std::string stat = base::read_file(limited_directory_ / "memory.stat").value_or("");
  // The kernel counts a kill before it frees anything, so this comes last.
  capture::CgroupMemory fresh{.time_ns = now_ns, .current_bytes = *current, .oom_kills = oom_kills()};
  const bool is_full = limit_bytes_ && *current >= *limit_bytes_ - *limit_bytes_ / 50;
  if (fresh.oom_kills > 0 && !is_full && (!reading_ || *current < reading_->current_bytes)) {
    if (reading_) reading_->oom_kills = fresh.oom_kills;
    return;
  }
  for (const absl::string_view piece : absl::StrSplit(stat, '\n')) {
    const std::string line(piece);
    const std::string name = line.substr(0, line.find(' '));
    if (const auto value = base::number_after(line, name)) fresh.stat.emplace_back(name, *value);
  }
  reading_ = std::move(fresh);
}

bool MemoryCgroup::has_approached_limit(uint64_t job_rss_bytes) {
  const std::optional<uint64_t> current = limit_bytes_ ? current_bytes() : std::nullopt;
  if (!current) return false;
  const Approach last = approach_.value_or(Approach{*current, job_rss_bytes});
  const uint64_t gain = std::max(*current - std::min(*current, last.current_bytes),
                                 job_rss_bytes - std::min(job_rss_bytes, last.job_rss_bytes));
  const uint64_t room = *limit_bytes_ - std::min(*limit_bytes_, *current);
  const bool has_approached = gain >= std::max(room, *limit_bytes_ / 100);
  approach_ = has_approached ? Approach{*current, job_rss_bytes} : last;
  return has_approached;
}

uint64_t MemoryCgroup::oom_kills() const {
  return std::max(all_oom_kills(), earlier_kills_) - earlier_kills_;
}

uint64_t MemoryCgroup::all_oom_kills() const {
  const std::string own =
      base::read_file(directory_ / (is_v1_ ? "memory.oom_control" : "memory.events")).value_or("");
  if (const auto kills = base::number_after(own, "oom_kill ")) return *kills;
  // The root group's count is the machine's.
  return base::number_after(base::read_file("/proc/vmstat").value_or(""), "oom_kill ").value_or(0);
}

bool MemoryCgroup::take_oom_kill() {
  if (oom_kills() <= taken_kills_) return false;
  ++taken_kills_;
  return true;
}

}  // namespace memtally::collect
