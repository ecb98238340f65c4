#include "collect/stacks/source_files.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <ctime>

#include "collect/process/proc_files.hpp"
#include "collect/process/proc_numbers.hpp"
#include "collect/stacks/module_file.hpp"

namespace memtally::collect {

bool SourceFiles::is_new(const std::string& path) {
  constexpr size_t kMaxFiles = 2000;
  if (!path.starts_with('/')) return false;
  const std::lock_guard lock(mutex_);
  return seen_.size() < kMaxFiles && seen_.insert(path).second;
}

void SourceFiles::add(const std::string& path, const std::string& root, uint64_t read_unix_ns) {
  const auto source = capture::read_source(path_from_outside(root, path));
  if (!source || source->modified_unix_ns > read_unix_ns) return;
  const uint64_t fingerprint = capture::fingerprint_of(source->text);
  const std::lock_guard lock(mutex_);
  files_.push_back({path, fingerprint});
}

std::vector<capture::SourceFile> SourceFiles::all() {
  const std::lock_guard lock(mutex_);
  return files_;
}

uint64_t start_unix_ns_of(const std::string& root) {
  constexpr size_t kStartTicksField = 22;
  constexpr uint64_t kSecondNs = 1'000'000'000;
  const auto now_on = [](clockid_t clock) {
    timespec time{};
    clock_gettime(clock, &time);
    return static_cast<uint64_t>(time.tv_sec) * kSecondNs + static_cast<uint64_t>(time.tv_nsec);
  };
  const size_t digits = std::min(root.find_first_of("0123456789"), root.size());
  const pid_t pid = pid_of_proc_number(static_cast<pid_t>(std::strtol(root.c_str() + digits, nullptr, 10)));
  uint64_t ticks = ProcFiles(pid).stat_number(kStartTicksField);
  if (ticks == 0) ticks = ProcFiles(getpid()).stat_number(kStartTicksField);
  // The start is rounded down to a tick.
  return now_on(CLOCK_REALTIME) - now_on(CLOCK_BOOTTIME) +
         (ticks + 1) * (kSecondNs / static_cast<uint64_t>(sysconf(_SC_CLK_TCK)));
}

}  // namespace memtally::collect
