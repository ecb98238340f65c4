#include "collect/launch/restart.hpp"

#include <absl/strings/numbers.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <optional>

#include "capture/sqlite/file_lock.hpp"
#include "collect/launch/variables.hpp"
#include "collect/loop/time_budget.hpp"
#include "collect/process/proc_files.hpp"

namespace memtally::collect {
namespace {

constexpr const char* kTorchrunRestarts = "TORCHELASTIC_RESTART_COUNT";

int restarts_in(const char* variable) {
  uint32_t count = 0;
  return absl::SimpleAtoi(variable_or_empty(variable), &count) ? static_cast<int>(std::min(count, 1U << 20))
                                                               : 0;
}

double seconds_of(const timespec& time) {
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
}

/// When torchrun started, in seconds since 1970. It is the nearest ancestor without the variable that it
/// sets.
std::optional<double> torchrun_start_time() {
  constexpr size_t kStartTicksField = 22;
  for (pid_t pid = getppid(); pid > 0; pid = ProcFiles(pid).parent_pid()) {
    const std::optional<std::string> variables = base::read_file(ProcFiles(pid).path("environ"));
    if (!variables) return {};
    if (variables->find(std::string(kTorchrunRestarts) + "=") != std::string::npos) continue;
    const auto ticks = static_cast<double>(ProcFiles(pid).stat_number(kStartTicksField));
    const auto boot_ns = static_cast<double>(clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_BOOTTIME));
    // The start is rounded down to a tick.
    return boot_ns / 1e9 + (ticks + 1) / static_cast<double>(sysconf(_SC_CLK_TCK));
  }
  return {};
}

/// torchrun counts a restart only on the node whose worker failed. On the others, and when nodes join or
/// leave, the only sign is a capture that was written since torchrun started.
bool is_from_uncounted_try(const std::string& name, const struct stat& about) {
  if (variable_or_empty(kTorchrunRestarts).empty() || capture::is_locked(name)) return false;
  const std::optional<double> start = torchrun_start_time();
  return start && seconds_of(about.st_mtim) > *start;
}

}  // namespace

std::string name_for_this_try(const std::string& name) {
  struct stat about {};
  if (stat(name.c_str(), &about) != 0 || !S_ISREG(about.st_mode)) return name;
  const int restarts = restarts_in(kTorchrunRestarts) + restarts_in("SLURM_RESTART_COUNT");
  if (restarts == 0 && !is_from_uncounted_try(name, about)) return name;
  for (int number = std::max(restarts, 1);; ++number) {
    std::string numbered = capture::numbered_name(name, "restart", number);
    if (!capture::file_id(numbered)) return numbered;
  }
}

}  // namespace memtally::collect
