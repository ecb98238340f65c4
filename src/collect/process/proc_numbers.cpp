#include "collect/process/proc_numbers.hpp"

#include <absl/strings/str_split.h>
#include <dirent.h>
#include <fmt/core.h>
#include <sys/syscall.h>

#include <cstdlib>
#include <string>

#include "base/descriptor.hpp"

namespace memtally::collect {
namespace {

/// A process's pid in each namespace, from that of /proc inwards.
std::vector<std::string> namespace_pids(const base::ProcStatus& status) {
  return absl::StrSplit(std::string(status.field("NSpid:")), '\t', absl::SkipEmpty());
}

/// How many namespaces lie between that of /proc and memtally's.
size_t namespace_depth() {
  static const size_t count = namespace_pids(base::ProcStatus()).size();
  return count > 0 ? count - 1 : 0;
}

}  // namespace

pid_t proc_number_of(pid_t pid) {
  if (namespace_depth() == 0) return pid;
  // The headers of older distributions lack SYS_pidfd_open, which has this number on every processor.
  constexpr long kPidfdOpen = 434;
  const base::Descriptor process(static_cast<int>(syscall(kPidfdOpen, pid, 0)));
  const base::ProcStatus about(fmt::format("/proc/self/fdinfo/{}", process.get()));
  return static_cast<pid_t>(about.number("Pid:").value_or(0));
}

pid_t pid_of_proc_number(pid_t number) {
  if (namespace_depth() == 0) return number;
  return pid_in_status(base::ProcStatus(fmt::format("/proc/{}/status", number)));
}

pid_t pid_in_status(const base::ProcStatus& status) {
  if (namespace_depth() == 0) return static_cast<pid_t>(status.number("Pid:").value_or(0));
  const std::vector<std::string> pids = namespace_pids(status);
  return namespace_depth() < pids.size() ? std::atoi(pids[namespace_depth()].c_str()) : 0;
}

std::vector<pid_t> list_numbers(const char* folder) {
  std::vector<pid_t> numbers;
  DIR* listing = opendir(folder);
  if (!listing) return numbers;
  while (const dirent* entry = readdir(listing)) {
    if (const pid_t number = std::atoi(entry->d_name); number > 0) numbers.push_back(number);
  }
  closedir(listing);
  return numbers;
}

}  // namespace memtally::collect
