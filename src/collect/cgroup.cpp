#include "collect/cgroup.hpp"

#include <absl/strings/str_split.h>

#include <algorithm>

#include "collect/proc_files.hpp"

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
}

std::optional<uint64_t> MemoryCgroup::limit_bytes() const {
  constexpr uint64_t kUnlimited = uint64_t{1} << 62;
  uint64_t least = kUnlimited;
  for (auto group = directory_;; group = group.parent_path()) {
    const std::string text =
        read_file(group / (is_v1_ ? "memory.limit_in_bytes" : "memory.max")).value_or("");
    least = std::min(least, number_after(text, "").value_or(kUnlimited));
    if (group == root_ || group == group.parent_path()) break;
  }
  return least < kUnlimited ? std::optional(least) : std::nullopt;
}

uint64_t MemoryCgroup::oom_kills() const {
  return std::max(all_oom_kills(), earlier_kills_) - earlier_kills_;
}

uint64_t MemoryCgroup::all_oom_kills() const {
  const std::string own =
      read_file(directory_ / (is_v1_ ? "memory.oom_control" : "memory.events")).value_or("");
  if (const auto kills = number_after(own, "oom_kill ")) return *kills;
  // The root group's count is the machine's.
  return number_after(read_file("/proc/vmstat").value_or(""), "oom_kill ").value_or(0);
}

bool MemoryCgroup::claim_oom_kill() {
  if (oom_kills() <= claimed_kills_) return false;
  ++claimed_kills_;
  return true;
}

}  // namespace memtally::collect
