// The part of ProcessTable that deals with images that have not connected.
#include <optional>
#include <string>
#include <utility>

#include "collect/launch/executable.hpp"
#include "collect/process/process_table.hpp"

namespace memtally::collect {

ProcessTable::Entry& ProcessTable::expect(pid_t pid, pid_t parent_pid, Origin origin,
                                          const std::string& path) {
  std::unique_ptr<Entry>& expected = live_[pid].expected;
  if (expected && expected->is_listed) retire(expected, capture::Ending::replaced);
  expected.reset();
  expected = make_entry(pid, parent_pid, origin == Origin::announced_fork, run_.now_ns());
  expected->origin = origin;
  capture::Process& process = expected->image.identity();
  if (origin == Origin::announced_exec) process.command = {process.executable = path};
  return *expected;
}

bool ProcessTable::find_others(bool is_needed) {
  finder_.find_new(found_, is_needed);
  bool has_found = false;
  for (const auto [pid, parent_pid] : std::exchange(found_, {})) {
    if (is_live(pid)) continue;
    has_found = true;
    expect(pid, parent_pid, Origin::found);
    watch_expected(live_[pid]);
  }
  return has_found;
}

void ProcessTable::on_unconnected(pid_t pid) {
  if (!is_live(pid)) find_others(true);
  // Inside a pid namespace of its own, a process gives a pid that is a stranger's here.
  if (pid == supervisor_ || finder_.is_stranger(pid)) return;
  if (!is_live(pid)) expect(pid, ProcFiles(pid).parent_pid(), Origin::announced_fork);
  if (Entry* expected = live_[pid].expected.get()) expected->is_unconnected = true;
}

/// Reads its status, and keeps that only if it is this image's own.
void ProcessTable::watch_expected(PidSlots& slots) {
  Entry* entry = slots.expected.get();
  entry->image.read_status();
  if (!entry->image.has_status()) return;
  const std::string image_id = entry->image.files().image_id();
  if (entry->external_info && (image_id == entry->external_info->image_id ||
                               (image_id == ProcFiles::kHiddenImage && !entry->external_info->is_forked)))
    return;

  // Until its exec is complete, the pid shows the memory and the command of the previous image. Without
  // address randomisation the two images may have the same id, so an equal id is trusted only for a while.
  entry->image.drop_status();
  const bool is_early = run_.now_ns() - entry->image.identity().start_ns < kPatienceNs;
  if (is_early && slots.recorded && image_id == slots.recorded->image_id) return;
  std::optional<ExternalInfo> external_info = read_external_info(entry->image.files(), job_directory_);
  if (!external_info || (is_early && external_info->is_forked && entry->origin == Origin::announced_exec))
    return;

  const pid_t pid = entry->image.identity().pid;
  const pid_t parent_pid = entry->image.identity().parent_pid;
  if (entry->external_info) {
    const bool was_unconnected = entry->is_unconnected;
    if (is_worth_listing(*entry)) list(*entry);
    if (entry->is_listed && slots.recorded) retire(slots.recorded, capture::Ending::replaced);
    entry = &expect(pid, entry->is_listed ? pid : parent_pid, Origin::found);
    entry->is_unconnected = was_unconnected;
  }
  capture::Process& process = entry->image.identity();
  process.command = external_info->command;
  if (!external_info->executable.empty()) process.executable = external_info->executable;
  process.forked = external_info->is_forked;
  const auto parent = lineages_.find(parent_pid);
  process.not_recorded =
      process.forked && parent != lineages_.end() ? parent->second.not_recorded : external_info->not_recorded;
  entry->external_info = std::move(external_info);
  entry->image.read_status();
}

/// Most programs start others by way of a brief copy of themselves, which is of no interest.
bool ProcessTable::is_worth_listing(Entry& expected) const {
  constexpr uint64_t kBriefNs = 100 * kMillisecond;
  if (expected.is_listed || expected.is_unconnected || expected.origin != Origin::found) return true;
  if (!expected.external_info) return false;
  const capture::Process& process = expected.image.identity();
  return !process.forked ||
         process.peak_rss_bytes > expected.external_info->parent_peak_rss_bytes + kExecBytes ||
         run_.now_ns() - process.start_ns > kBriefNs;
}

capture::Process ProcessTable::report_of(Entry& entry, uint64_t now_ns) const {
  capture::Process process = entry.image.report(now_ns);
  std::string& reason = process.not_recorded;
  if (!entry.image.is_recorded() && !process.forked && is_attached())
    reason = "it is a new program, and an attach follows only forks";
  if (entry.image.is_recorded() || !reason.empty()) return process;
  if (entry.is_unconnected) {
    reason =
        "it could not reach memtally: it runs as another user, is out of descriptors, or is in a sandbox "
        "that lacks what the probe needs, as gVisor does";
  } else if (process.forked) {
    reason = "it is a copy of its parent in which the probe never ran";
  } else {
    reason = why_not_recordable(process.executable);
  }
  if (reason.empty()) {
    reason =
        "it did not load the probe: its environment was changed, it runs as another user, or it ended at "
        "once";
  }
  return process;
}

}  // namespace memtally::collect
