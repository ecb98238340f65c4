#include "collect/process/process_finder.hpp"

#include <utility>

#include "collect/process/proc_files.hpp"
#include "collect/process/proc_numbers.hpp"

namespace memtally::collect {
namespace {

/// The pid that the kernel gave out last. Empty where it does not say, as under gVisor.
std::string newest_pid() {
  const std::string text = base::read_file("/proc/loadavg").value_or("");
  const std::string last = text.substr(text.rfind(' ') + 1);
  return last == "0\n" ? "" : last;
}

}  // namespace

ProcessFinder::ProcessFinder(pid_t supervisor, pid_t program) : newest_pid_(newest_pid()) {
  for (const pid_t number : list_numbers("/proc")) known_[number] = kStranger;
  for (const pid_t pid : {supervisor, program}) known_[proc_number_of(pid)] = pid;
}

bool ProcessFinder::is_stranger(pid_t pid) const {
  const auto found = known_.find(proc_number_of(pid));
  return found != known_.end() && found->second == kStranger;
}

void ProcessFinder::find_new(std::vector<Found>& found, bool is_needed) {
  // A process has its pid a moment before it appears in /proc, so each change is worth two scans.
  if (const std::string newest = newest_pid(); std::exchange(newest_pid_, newest) != newest || newest.empty())
    scans_due_ = 2;
  if (!is_needed && (scans_due_ == 0 || budget_.level() <= 0)) return;
  budget_.spend_on([&] {
    // One that ended before it was classified may have left a child that was not listed yet.
    constexpr int kMaxTries = 4;
    bool is_whole = scan(found);
    for (int tries = 1; is_needed && !is_whole && tries < kMaxTries; ++tries) is_whole = scan(found);
    if (is_whole && scans_due_ > 0) --scans_due_;
  });
}

bool ProcessFinder::scan(std::vector<Found>& found) {
  struct Newcomer {
    pid_t number, parent_number, pid;
  };
  std::vector<Newcomer> newcomers;
  absl::flat_hash_map<pid_t, pid_t> present;
  present.reserve(known_.size());
  bool is_whole = true;
  for (const pid_t number : list_numbers("/proc")) {
    if (const auto known = known_.find(number); known != known_.end()) {
      present.insert(*known);
      continue;
    }
    const base::ProcStatus status("/proc/" + std::to_string(number) + "/status");
    if (const auto parent = status.number("PPid:")) {
      newcomers.push_back({number, static_cast<pid_t>(*parent), pid_in_status(status)});
    } else {
      is_whole = false;
    }
  }
  // With no descriptor to spare, nothing was listed.
  if (present.empty()) return false;

  // Pids wrap round, so a child may be listed before its parent.
  const auto classify = [&](const Newcomer& newcomer) {
    const auto parent = present.find(newcomer.parent_number);
    if (parent == present.end() && newcomer.parent_number != 0) return false;
    const pid_t parent_pid = parent != present.end() ? parent->second : kStranger;
    const bool is_member = parent_pid != kStranger && newcomer.pid != 0;
    present[newcomer.number] = is_member ? newcomer.pid : kStranger;
    if (is_member) found.push_back({newcomer.pid, parent_pid});
    return true;
  };
  while (std::erase_if(newcomers, classify) > 0) continue;
  known_ = std::move(present);
  return is_whole && newcomers.empty();
}

}  // namespace memtally::collect
