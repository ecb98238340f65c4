#include "collect/loop/own_limits.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/resource.h>

#include <algorithm>

#include "base/descriptor.hpp"
#include "base/proc_status.hpp"
#include "collect/loop/time_budget.hpp"

namespace memtally::collect {

std::optional<std::string> OwnLimits::review(uint64_t job_rss_bytes, uint64_t now_ns) {
  constexpr uint64_t kIntervalNs = 20 * kMillisecond;
  if (now_ns < reviewed_ns_ + kIntervalNs) return {};
  reviewed_ns_ = now_ns;
  const base::ProcStatus status;

  // Killing a collector with under 32 MiB, or under 5% of the job's RSS, would hardly delay the next kill.
  constexpr uint64_t kSmallBytes = 32 << 20;
  set_first_victim(status.bytes("RssAnon:") > std::max(kSmallBytes, job_rss_bytes / 20));

  struct Limit {
    decltype(RLIMIT_AS) resource;
    const char* label;
    char option;
  };
  for (const auto [resource, label, option] :
       {Limit{RLIMIT_AS, "VmSize:", 'v'}, {RLIMIT_DATA, "VmData:", 'd'}}) {
    rlimit limit{};
    getrlimit(resource, &limit);
    // The last commit copies what has changed, and a table that grows needs its old and its new size at once.
    if (status.bytes(label) > limit.rlim_cur / 3 * 2) {
      return fmt::format("memtally's collector was running out of memory, of which ulimit -{} allows {} MiB",
                         option, limit.rlim_cur >> 20);
    }
  }
  return {};
}

void OwnLimits::set_first_victim(bool is_first) {
  if (is_first == usual_adjustment_.has_value()) return;
  constexpr const char* kPath = "/proc/self/oom_score_adj";
  const std::string value = usual_adjustment_.value_or("1000");
  usual_adjustment_ = is_first ? std::optional(base::read_file(kPath).value_or("0")) : std::nullopt;
  const base::Descriptor file(open(kPath, O_WRONLY | O_CLOEXEC));
  [[maybe_unused]] const ssize_t written = write(file.get(), value.data(), value.size());
}

}  // namespace memtally::collect
