#include "collect/process_table.hpp"

#include <csignal>

#include "collect/executable.hpp"

namespace memtally::collect {
namespace {

using capture::Ending;

// Longer than the loader takes to reach the probe, as a rule. An image that connects later takes its entry
// over.
constexpr uint64_t kPatienceNs = 1000 * kMillisecond;
// How long a dead process's parent gets to say how it ended.
constexpr uint64_t kReapingNs = 100 * kMillisecond;

}  // namespace

ProcessTable::Lineage* ProcessTable::lineage_of(pid_t pid) {
  if (const auto holders = live_.find(pid); holders != live_.end()) {
    // An expected image that has children has plainly started.
    Entry* entry = holders->second.recorded ? holders->second.recorded.get() : holders->second.expected.get();
    if (entry) {
      while (entry->image.identity().command.empty() && entry->image.drain(run_.now_ns())) continue;
      list(*entry);
      remember(*entry);
    }
  }
  const auto found = lineages_.find(pid);
  return found != lineages_.end() ? &found->second : nullptr;
}

void ProcessTable::remember(Entry& entry) {
  const capture::Process& process = entry.image.identity();
  lineages_[process.pid] = {process.id,         process.parent_pid, process.command,
                            process.executable, process.allocator,  run_.now_ns()};
}

void ProcessTable::list(Entry& entry) {
  if (!std::exchange(entry.is_listed, true))
    entry.image.identity().id = static_cast<capture::ProcessId>(listed_count_++);
}

std::unique_ptr<ProcessTable::Entry> ProcessTable::make_entry(pid_t pid, pid_t parent_pid, bool is_forked,
                                                              uint64_t start_ns) {
  auto entry = std::make_unique<Entry>(run_, pid, start_ns);
  capture::Process& process = entry->image.identity();
  const Lineage* parent = lineage_of(parent_pid);
  process.parent_pid = parent && parent_pid == pid ? parent->parent_pid : parent_pid;
  process.forked = is_forked;
  if (parent) process.parent = parent->id;
  if (parent && is_forked) {
    process.command = parent->command;
    process.executable = parent->executable;
    process.allocator = parent->allocator;
  }
  if (const auto membership = read_file(entry->image.files().path("cgroup"))) {
    const auto [group, added] = cgroups_.try_emplace(*membership, *membership);
    entry->cgroup = &group->second;
    if (added && cgroups_.size() == 1) limit_bytes_ = entry->cgroup->limit_bytes();
  }
  entry->image.on_last_chance = [this] { measure_job(true); };
  return entry;
}

void ProcessTable::expect(pid_t pid, pid_t parent_pid, const std::optional<std::string>& path) {
  auto entry = make_entry(pid, parent_pid, !path, run_.now_ns());
  capture::Process& process = entry->image.identity();
  if (path) process.command = {process.executable = *path};
  std::unique_ptr<Entry>& expected = live_[pid].expected;
  if (expected && expected->is_listed) retire(expected, Ending::replaced);
  expected = std::move(entry);
}

void ProcessTable::connect(Connection connection) {
  const pid_t pid = connection.pid;
  const wire::Hello& hello = connection.hello;
  // What the parent has said of this pid comes first.
  drain();
  pid_t parent_pid = hello.parent_pid;
  if (hello.pid != pid) {
    const std::string status = read_file(ProcFiles(pid).path("status")).value_or("");
    parent_pid = static_cast<pid_t>(number_after(status, "PPid:").value_or(0));
  }

  Holders& holders = live_[pid];
  if (holders.recorded) {
    if (!hello.is_forked) parent_pid = pid;
    retire(holders.recorded, hello.is_forked ? Ending::vanished : Ending::replaced);
    std::erase_if(news_, [&](const auto& news) {
      return news.second.pid == pid && news.second.kind != FamilyNews::Kind::reaped;
    });
  }
  const std::unique_ptr<Entry> expected = std::move(holders.expected);
  auto entry = make_entry(pid, parent_pid, hello.is_forked,
                          std::min(run_.now_ns(), run_.clock.since_start(hello.time_ns)));
  capture::Process& process = entry->image.identity();
  if (expected) {
    const capture::Process& known = expected->image.identity();
    process.id = known.id;
    process.parent = known.parent;
    process.parent_pid = known.parent_pid;
    entry->is_listed = expected->is_listed;
    if (process.command.empty()) process.command = known.command;
  }
  list(*entry);
  if (connection.ring) {
    entry->image.start_recording(std::move(connection));
  } else {
    process.lost_events = 1;
    process.not_recorded = "memtally could not map its ring, for lack of descriptors or address space";
  }
  holders.recorded = std::move(entry);
}

void ProcessTable::collect_news(Entry& entry) {
  for (FamilyNews& news : entry.image.take_news())
    news_.emplace_back(entry.image.identity().pid, std::move(news));
}

void ProcessTable::act_on_news() {
  for (const auto& [sender, news] : std::exchange(news_, {})) {
    const auto holders = live_.find(news.pid);
    const bool is_live = holders != live_.end();
    if (news.kind == FamilyNews::Kind::reaped) {
      on_reaped(news.pid, news.wait_status);
    } else if (news.kind == FamilyNews::Kind::exec_failed) {
      if (!is_live || !holders->second.expected) continue;
      if (holders->second.expected->is_listed) retire(holders->second.expected, Ending::vanished);
      holders->second.expected.reset();
      if (!holders->second.recorded) live_.erase(holders);
    } else {
      // posix_spawn returns, and says so, when the child may have connected or even ended.
      const auto lineage = lineages_.find(news.pid);
      const bool has_connected =
          is_live ? holders->second.recorded != nullptr
                  : lineage != lineages_.end() && run_.now_ns() - lineage->second.seen_ns < 5 * kPatienceNs;
      if (sender == news.pid || !has_connected) expect(news.pid, sender, news.path);
    }
  }
}

void ProcessTable::on_reaped(pid_t pid, int wait_status) {
  // A short-lived child's ring may still be waiting to be accepted.
  wait_statuses_[pid] = {wait_status, run_.now_ns()};
  if (is_live(pid)) return;
  for (const auto& entry : ended_) {
    const capture::Process& process = entry->image.identity();
    if (process.pid == pid && process.ending != Ending::replaced) entry->image.set_wait_status(wait_status);
  }
}

bool ProcessTable::drain() {
  const uint64_t now_ns = run_.now_ns();
  bool has_more = false;
  for (auto& [pid, holders] : live_) {
    if (!holders.recorded) continue;
    has_more |= holders.recorded->image.drain(now_ns);
    collect_news(*holders.recorded);
  }
  act_on_news();
  return has_more;
}

void ProcessTable::read_statuses() {
  for (auto& [pid, holders] : live_) {
    if (holders.recorded) holders.recorded->image.read_status();
    if (holders.expected) holders.expected->image.read_status();
  }
}

void ProcessTable::use_statuses() {
  if (!live_.empty()) settled_.clear();
  const uint64_t now_ns = run_.now_ns();
  std::vector<pid_t> gone;
  for (auto& [pid, holders] : live_) {
    bool is_gone = false;
    if (holders.recorded) {
      holders.recorded->image.use_status(now_ns);
      is_gone |= holders.recorded->image.is_gone();
    }
    if (holders.expected) {
      describe_unrecorded(*holders.expected);
      is_gone |= holders.expected->image.is_gone();
      if (holders.expected->is_listed && holders.recorded) retire(holders.recorded, Ending::replaced);
    }
    if (is_gone) gone.push_back(pid);
  }
  for (const pid_t pid : gone) retire_all(pid, Ending::vanished);
  measure_job(false);
  settle_ended(false);
}

void ProcessTable::describe_unrecorded(Entry& entry) {
  capture::Process& process = entry.image.identity();
  const uint64_t now_ns = run_.now_ns();
  // Until its exec is through, the pid shows the memory and the command of the image before.
  const uint64_t age_ns = now_ns - process.start_ns;
  if (age_ns < 5 * kMillisecond) return;
  entry.image.use_status(now_ns);
  if (entry.is_listed) return;
  if (std::vector<std::string> command = entry.image.files().command(); !command.empty())
    process.command = std::move(command);
  std::error_code error;
  if (const auto path = std::filesystem::read_symlink(entry.image.files().path("exe"), error); !error)
    process.executable = path;
  if (age_ns > kPatienceNs) list(entry);
}

void ProcessTable::retire(std::unique_ptr<Entry>& entry, Ending ending) {
  list(*entry);
  entry->image.end(ending, run_.now_ns());
  remember(*entry);
  collect_news(*entry);
  job_peak_.raise_to(entry->image.identity().peak_rss_bytes, run_.now_ns());
  ended_.push_back(std::move(entry));
}

void ProcessTable::retire_all(pid_t pid, Ending ending) {
  const auto found = live_.find(pid);
  if (found == live_.end()) return;
  Holders& holders = found->second;
  // A status from before this belongs to an earlier process with the same pid.
  const uint64_t start_ns = holders.recorded ? holders.recorded->image.identity().start_ns : 0;
  if (holders.recorded) retire(holders.recorded, holders.expected ? Ending::replaced : ending);
  // Its last records may tell of an exec.
  act_on_news();
  auto last = live_.extract(pid);
  if (last && last.mapped().expected) retire(last.mapped().expected, ending);

  const auto reaped = wait_statuses_.extract(pid);
  const bool is_known = reaped && reaped.mapped().time_ns >= start_ns;
  if (const auto status = is_known ? reaped.mapped().wait_status : ProcFiles(pid).wait_status()) {
    on_reaped(pid, *status);
  }
}

void ProcessTable::leave_rest_running() {
  while (!live_.empty()) retire_all(live_.begin()->first, Ending::left_running);
}

void ProcessTable::measure_job(bool is_falling) {
  std::vector<ProcessImage*> images;
  for (auto& [pid, holders] : live_) {
    // An expected image that is not listed may be a vfork child, whose memory is its parent's.
    Entry* entry = holders.recorded ? holders.recorded.get() : holders.expected.get();
    if (!entry || !entry->is_listed) continue;
    images.push_back(&entry->image);
    job_peak_.raise_to(entry->image.identity().peak_rss_bytes, run_.now_ns());
  }
  job_peak_.consider(images, is_falling, run_.now_ns());
}

namespace {

capture::Process report_of(ProcessImage& image, uint64_t now_ns) {
  capture::Process process = image.report(now_ns);
  if (image.is_recorded() || !process.not_recorded.empty()) return process;
  process.not_recorded =
      process.forked ? "it could not reach memtally: it runs as another user, or is out of descriptors"
                     : why_not_recordable(process.executable);
  if (process.not_recorded.empty()) {
    process.not_recorded =
        "it did not load the probe: its environment was changed, it runs as another user, or it ended at "
        "once";
  }
  return process;
}

}  // namespace

void ProcessTable::settle_ended(bool is_last) {
  const uint64_t now_ns = run_.now_ns();
  ended_.remove_if([&](std::unique_ptr<Entry>& entry) {
    capture::Process& process = entry->image.identity();
    if (!is_last && process.ending == Ending::vanished && now_ns - process.end_ns < kReapingNs) return false;
    if (process.signal == SIGKILL && entry->cgroup && entry->cgroup->claim_oom_kill()) {
      process.oom_killed = true;
      limit_bytes_ = entry->cgroup->limit_bytes();
    }
    final_reports_.push_back(report_of(entry->image, now_ns));
    settled_.push_back(std::move(entry));
    return true;
  });
}

std::vector<capture::Process> ProcessTable::take_reports(bool is_last) {
  settle_ended(is_last);
  absl::erase_if(wait_statuses_, [&](const auto& entry) {
    return !is_live(entry.first) && run_.now_ns() - entry.second.time_ns > 5 * kPatienceNs;
  });
  std::vector<capture::Process> reports = std::exchange(final_reports_, {});
  const auto add = [&](const std::unique_ptr<Entry>& entry) {
    if (entry && entry->is_listed) reports.push_back(report_of(entry->image, run_.now_ns()));
  };
  for (const auto& entry : ended_) add(entry);
  for (const auto& [pid, holders] : live_) {
    add(holders.recorded);
    add(holders.expected);
  }
  std::ranges::sort(reports, {}, &capture::Process::id);
  return reports;
}

uint64_t ProcessTable::rss_bytes() const {
  uint64_t sum = 0;
  for (const auto& [pid, holders] : live_) {
    if (holders.recorded) sum += holders.recorded->image.rss_bytes();
    if (holders.expected) sum += holders.expected->image.rss_bytes();
  }
  return sum;
}

void ProcessTable::fill(capture::Run& run) const {
  run.peak_pss_bytes = job_peak_.bytes();
  run.peak_pss_time_ns = job_peak_.time_ns();
  run.memory_limit_bytes = limit_bytes_;
}

}  // namespace memtally::collect
