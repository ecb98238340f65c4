#include "collect/process/external_info.hpp"

#include <absl/strings/str_split.h>

#include <algorithm>
#include <filesystem>

#include "collect/launch/executable.hpp"
#include "collect/rss/address_owners.hpp"
#include "wire/job.hpp"
#include "wire/seccomp.hpp"

namespace memtally::collect {
namespace {

std::string why_environment_lacks_probe(const ProcFiles& files, const std::string& job_directory) {
  const std::optional<std::string> environment = base::read_file(files.path("environ"));
  if (!environment) return "";
  const std::string job_prefix = std::string(wire::kJobVariable) + "=";
  bool has_probe = false;
  std::optional<std::string> job;
  for (const absl::string_view piece : absl::StrSplit(*environment, absl::ByChar('\0'))) {
    const std::string_view entry(piece.data(), piece.size());
    has_probe |= entry.starts_with("LD_PRELOAD=") && entry.find(kProbeFileName) != std::string_view::npos;
    if (entry.starts_with(job_prefix)) job = entry.substr(job_prefix.size());
  }
  if (!job) return "it was started with an environment that lacks memtally's LD_PRELOAD or MEMTALLY_JOB";
  if (!has_probe) return "memtally's probe was taken out of its LD_PRELOAD";
  return job == job_directory ? "" : "another memtally run, inside this one, records it";
}

/// Whether it has a seccomp filter that memtally lacks. The probe makes the same test, and then stays out.
bool is_in_new_sandbox(const ProcFiles& files) {
  static const uint64_t own_level = wire::seccomp_level();
  const base::ProcStatus status(files.path("status"));
  return status.number("Seccomp:").value_or(0) + status.number("Seccomp_filters:").value_or(0) > own_level;
}

}  // namespace

std::optional<ExternalInfo> read_external_info(const ProcFiles& files, const std::string& job_directory) {
  // An exec gives a process its command last of all.
  ExternalInfo external_info{.image_id = files.image_id(), .command = files.command()};
  if (external_info.command.empty()) return {};

  ProcFiles parent(files.parent_pid());
  external_info.is_forked = external_info.image_id == parent.image_id();
  if (external_info.is_forked) {
    // After a vfork both show the same RSS, which the parent's other threads may be changing. A fork does not
    // copy the page tables of files, so its child shows less.
    const MemoryStatus before = parent.status().value_or(MemoryStatus{});
    const uint64_t rss_bytes = ProcFiles(files).status().value_or(before).rss_bytes;
    const MemoryStatus after = parent.status().value_or(before);
    if (std::min(before.rss_bytes, after.rss_bytes) <= rss_bytes &&
        rss_bytes <= std::max(before.rss_bytes, after.rss_bytes))
      return {};
    external_info.parent_peak_rss_bytes = std::max(after.peak_rss_bytes, after.rss_bytes);
  } else {
    external_info.not_recorded = why_not_recordable(files.path("exe"));
    if (external_info.not_recorded.empty())
      external_info.not_recorded = why_environment_lacks_probe(files, job_directory);
    if (external_info.not_recorded.empty() && is_in_new_sandbox(files))
      external_info.not_recorded =
          "it runs under a seccomp filter, which might kill it for the probe's system calls";
  }
  std::error_code error;
  external_info.executable = std::filesystem::read_symlink(files.path("exe"), error);
  if (files.image_id() != external_info.image_id) return {};
  return external_info;
}

}  // namespace memtally::collect
