#include "collect/process/proc_numbers.hpp"

#include <absl/strings/str_split.h>
#include <dirent.h>
#include <fmt/core.h>
#include <sys/syscall.h>

#include <cstdlib>
#include <string>

#include "base/descriptor.hpp"
#include "collect/process/proc_files.hpp"

namespace memtally::collect {
namespace {

/// A process's pid in each namespace, from that of /proc inwards.
std::vector<std::string> namespace_pids(std::string_view status) {
  constexpr std::string_view kLabel = "\nNSpid:";
  const size_t label = status.find(kLabel);
  if (label == std::string_view::npos) return {};
  status.remove_prefix(label + kLabel.size());
  return absl::StrSplit(std::string(status.substr(0, status.find('\n'))), '\t', absl::SkipEmpty());
}

/// How many namespaces lie between that of /proc and memtally's.
size_t namespace_depth() {
  static const size_t count = namespace_pids(read_file("/proc/self/status").value_or("")).size();
  return count > 0 ? count - 1 : 0;
}

}  // namespace

pid_t proc_number_of(pid_t pid) {
  if (namespace_depth() == 0) return pid;
  // The headers of older distributions lack SYS_pidfd_open, which has this number on every processor.
  constexpr long kPidfdOpen = 434;
  const base::Descriptor process(static_cast<int>(syscall(kPidfdOpen, pid, 0)));
  const std::string about = read_file(fmt::format("/proc/self/fdinfo/{}", process.get())).value_or("");
  return static_cast<pid_t>(number_after(about, "Pid:").value_or(0));
}

pid_t pid_of_proc_number(pid_t number) {
  if (namespace_depth() == 0) return number;
  return pid_in_status(read_file(fmt::format("/proc/{}/status", number)).value_or(""));
}

pid_t pid_in_status(std::string_view status) {
  if (namespace_depth() == 0) return static_cast<pid_t>(number_after(status, "Pid:").value_or(0));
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
