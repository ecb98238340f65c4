#include "collect/process/process_table.hpp"

#include <algorithm>
#include <csignal>
#include <utility>

namespace memtally::collect {
namespace {

using capture::Ending;

// How long a dead process's parent gets to say how it ended.
constexpr uint64_t kReapingNs = 100 * kMillisecond;

}  // namespace

ProcessTable::ProcessTable(RunContext& run, pid_t supervisor, pid_t program, std::string job_directory)
    : run_(run),
      supervisor_(supervisor),
      program_(program),
      job_directory_(std::move(job_directory)),
      launcher_rss_bytes_(ProcFiles(program).status().value_or(MemoryStatus{}).rss_bytes) {}

void ProcessTable::on_program_started(const std::string& path) {
  Entry& entry = expect(program_, supervisor_, Origin::announced_exec, path);
  if (launcher_rss_bytes_ != 0) entry.earlier_peak_bytes = launcher_rss_bytes_ + 2 * kExecBytes;
}

ProcessTable::Lineage* ProcessTable::lineage_of(pid_t pid) {
  if (const auto slots = live_.find(pid); slots != live_.end()) {
    // An expected image that has children has plainly started.
    Entry* entry = slots->second.recorded ? slots->second.recorded.get() : slots->second.expected.get();
    if (entry) {
      while (entry->image.identity().command.empty() && entry->image.drain(run_.now_ns())) continue;
      list(*entry);
      remember(*entry);
    }
  }
  const auto found = lineages_.find(pid);
  return found != lineages_.end() ? &found->second : nullptr;
}

ProcessState* ProcessTable::state_of(pid_t pid) {
  const auto slots = live_.find(pid);
  return slots != live_.end() && slots->second.recorded ? slots->second.recorded->image.state() : nullptr;
}

void ProcessTable::remember(Entry& entry) {
  const capture::Process& process = entry.image.identity();
  Lineage& lineage = lineages_[process.pid] = {process.id,          process.parent_pid, process.command,
                                               process.executable,  process.allocator,  run_.now_ns(),
                                               process.not_recorded};
  if (entry.earlier_peak_bytes && process.peak_rss_is_final)
    lineage.peak_bytes = std::max(*entry.earlier_peak_bytes, process.peak_rss_bytes + kExecBytes);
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
  entry->key = ++last_key_;
  if (parent && parent_pid == pid) entry->earlier_peak_bytes = parent->peak_bytes;
  if (parent) process.parent = parent->id;
  if (parent && is_forked) {
    process.command = parent->command;
    process.executable = parent->executable;
    process.allocator = parent->allocator;
  }
  if (const auto membership = base::read_file(entry->image.files().path("cgroup"))) {
    const auto [group, added] = cgroups_.try_emplace(*membership, *membership);
    entry->cgroup = &group->second;
    const auto limit_of = [](const MemoryCgroup* each) { return each->limit_bytes().value_or(UINT64_MAX); };
    if (added && (!cgroup_ || limit_of(entry->cgroup) < limit_of(cgroup_))) cgroup_ = entry->cgroup;
  }
  entry->image.before_fall = [this, &image = entry->image](bool is_last_chance) {
    job_peak_.before_fall(run_.now_ns());
    if (const ProcessState* parent = state_of(image.identity().parent_pid); parent && is_last_chance)
      children_.consider_copies(image, *parent, true);
  };
  return entry;
}

void ProcessTable::connect(Connection connection) {
  const pid_t pid = connection.pid;
  const wire::Hello& hello = connection.hello;
  // What the parent has said of this pid comes first.
  drain();
  const ProcFiles files(pid);
  pid_t parent_pid = hello.pid == pid ? hello.parent_pid : files.parent_pid();
  const std::string image_id = files.image_id();

  PidSlots& slots = live_[pid];
  if (slots.recorded) {
    if (!hello.is_forked) parent_pid = pid;
    retire(slots.recorded, hello.is_forked ? Ending::vanished : Ending::replaced);
    std::erase_if(process_events_, [&](const auto& event) {
      return event.second.pid == pid && event.second.kind < ProcessEvent::Kind::reaped;
    });
  }
  if (const ExternalInfo* seen =
          slots.expected && slots.expected->external_info ? &*slots.expected->external_info : nullptr) {
    const bool is_another = seen->is_forked ? !hello.is_forked
                                            : !image_id.empty() && image_id != ProcFiles::kHiddenImage &&
                                                  image_id != seen->image_id;
    if (is_another && is_worth_listing(*slots.expected)) {
      retire(slots.expected, Ending::replaced);
      parent_pid = pid;
    }
  }
  const std::unique_ptr<Entry> expected = std::move(slots.expected);
  auto entry = make_entry(pid, parent_pid, hello.is_forked,
                          std::min(run_.now_ns(), run_.clock.since_start(hello.time_ns)));
  capture::Process& process = entry->image.identity();
  if (expected) {
    const capture::Process& known = expected->image.identity();
    process.id = known.id;
    // A process may be found before its parent's latest image has connected.
    if (expected->origin != Origin::found || expected->is_listed || !process.parent) {
      process.parent = known.parent;
      process.parent_pid = known.parent_pid;
    }
    if (known.forked == process.forked) entry->key = expected->key;
    if (!entry->earlier_peak_bytes) entry->earlier_peak_bytes = expected->earlier_peak_bytes;
    entry->is_listed = expected->is_listed;
    if (process.command.empty()) process.command = known.command;
  }
  entry->image_id = image_id;
  list(*entry);
  if (connection.ring) {
    entry->image.start_recording(std::move(connection));
  } else {
    process.lost_events = 1;
    process.not_recorded = "memtally could not map its ring, for lack of descriptors or address space";
  }
  slots.recorded = std::move(entry);
}

void ProcessTable::gather_process_events(Entry& entry) {
  for (ProcessEvent& event : entry.image.take_process_events())
    process_events_.emplace_back(entry.image.identity().pid, std::move(event));
}

void ProcessTable::handle_process_events() {
  for (const auto& [sender, event] : std::exchange(process_events_, {})) {
    const auto slots = live_.find(event.pid);
    const bool is_live = slots != live_.end();
    const Entry* expected = is_live ? slots->second.expected.get() : nullptr;
    if (event.kind == ProcessEvent::Kind::reaped) {
      on_reaped(event.pid, {event.wait_status});
    } else if (event.kind == ProcessEvent::Kind::created) {
      children_.on_created(event.pid, event.stack);
    } else if (sender != event.pid && expected && expected->external_info &&
               !expected->external_info->is_forked) {
      continue;  // The child has been seen since, with its exec behind it.
    } else if (event.kind == ProcessEvent::Kind::exec_failed) {
      if (!is_live || !slots->second.expected) continue;
      if (slots->second.expected->is_listed) retire(slots->second.expected, Ending::vanished);
      slots->second.expected.reset();
      if (!slots->second.recorded) live_.erase(slots);
    } else {
      // posix_spawn returns, and says so, when the child may have connected or even ended.
      const auto lineage = lineages_.find(event.pid);
      const bool has_connected =
          is_live ? slots->second.recorded != nullptr
                  : lineage != lineages_.end() && run_.now_ns() - lineage->second.seen_ns < 5 * kPatienceNs;
      if (sender == event.pid || !has_connected)
        expect(event.pid, sender, Origin::announced_exec, event.path);
    }
  }
}

void ProcessTable::on_reaped(pid_t pid, Reaping reaping) {
  // The supervisor also reaps the children that it was started with.
  if (reaping.peak_rss_bytes && finder_.is_stranger(pid)) return;
  kernel_peak_bytes_ = std::max(kernel_peak_bytes_, reaping.peak_rss_bytes.value_or(0));
  if (kernel_peak_bytes_ > launcher_rss_bytes_ + 2 * kExecBytes)
    job_peak_.raise_to(kernel_peak_bytes_, run_.now_ns());
  is_program_reaped_ |= pid == program_ && reaping.peak_rss_bytes;
  // A short-lived child's ring may still be waiting to be accepted.
  reaping.time_ns = run_.now_ns();
  wait_statuses_[pid] = reaping;
  if (is_live(pid)) return;
  for (const auto& entry : ended_) {
    const capture::Process& process = entry->image.identity();
    if (process.pid != pid || process.ending == Ending::replaced) continue;
    entry->image.set_wait_status(reaping.wait_status);
    take_kernel_peak(*entry, reaping);
    note_peak(*entry, process.end_ns);
  }
}

void ProcessTable::note_peak(Entry& entry, uint64_t time_ns) {
  const uint64_t bytes = entry.image.identity().peak_rss_bytes;
  job_peak_.raise_to(bytes, time_ns);
  if (entry.is_listed) largest_peak_bytes_ = std::max(largest_peak_bytes_, bytes);
}

void ProcessTable::take_kernel_peak(Entry& entry, const Reaping& reaping) {
  capture::Process& process = entry.image.identity();
  if (!reaping.peak_rss_bytes || process.peak_rss_is_final) return;
  const uint64_t bytes = *reaping.peak_rss_bytes;
  const bool is_own = !reaping.had_children && entry.earlier_peak_bytes && bytes > *entry.earlier_peak_bytes;
  if (is_own) process.peak_rss_bytes = std::max(process.peak_rss_bytes, bytes);
  process.peak_rss_is_final = bytes != 0 && bytes <= process.peak_rss_bytes;
}

bool ProcessTable::drain() {
  const uint64_t now_ns = run_.now_ns();
  bool has_more = false;
  for (auto& [pid, slots] : live_) {
    if (!slots.recorded) continue;
    has_more |= slots.recorded->image.drain(now_ns);
    gather_process_events(*slots.recorded);
  }
  handle_process_events();
  return has_more;
}

bool ProcessTable::review_looks() {
  if (!run_.looks.page) return false;
  HelperProcess::reap_killed();
  bool is_looking = false;
  const auto review = [&](Entry& entry) {
    entry.image.review_looks();
    is_looking |= entry.image.is_looking();
  };
  for (const auto& entry : ended_) review(*entry);
  for (auto& [pid, slots] : live_) {
    if (slots.recorded) review(*slots.recorded);
  }
  return is_looking;
}

void ProcessTable::take_look_requests() {
  if (!run_.looks.page) return;
  for (const pid_t pid : collect::take_look_requests(job_directory_)) {
    if (state_of(pid)) live_[pid].recorded->image.looks()->request();
  }
}

void ProcessTable::read_statuses() {
  for (auto& [pid, slots] : live_) {
    if (slots.recorded) slots.recorded->image.read_status();
    if (slots.expected) watch_expected(slots);
  }
}

void ProcessTable::use_statuses() {
  if (!live_.empty()) settled_.clear();
  const uint64_t now_ns = run_.now_ns();
  std::vector<pid_t> gone;
  for (auto& [pid, slots] : live_) {
    // The system call can be made without libc, as Go does.
    if (slots.recorded && !slots.expected && slots.recorded->image.has_successor()) {
      slots.recorded->image.on_unannounced_exec();
      expect(pid, pid, Origin::announced_exec);
    }
    bool is_gone = false;
    for (Entry* entry : {slots.recorded.get(), slots.expected.get()}) {
      if (!entry) continue;
      entry->image.use_status(now_ns);
      is_gone |= entry->image.is_gone();
      note_peak(*entry, now_ns);
    }
    if (Entry* entry = slots.expected.get()) {
      const capture::Process& process = entry->image.identity();
      const bool is_hopeless =
          !process.not_recorded.empty() || entry->is_unconnected || process.start_ns + kPatienceNs < now_ns;
      if (is_hopeless && is_worth_listing(*entry)) list(*entry);
      if (entry->is_listed && slots.recorded) retire(slots.recorded, Ending::replaced);
    }
    if (is_gone) gone.push_back(pid);
  }
  for (const pid_t pid : gone) retire_all(pid, Ending::vanished);
  job_peak_.on_poll(now_ns);
  review_live(now_ns);
  settle_ended(false);
}

void ProcessTable::review_live(uint64_t now_ns) {
  std::vector<ProcessImage*> images;
  uint64_t work_ns = 0;
  for (auto& [pid, slots] : live_) {
    Entry* entry = slots.recorded ? slots.recorded.get() : slots.expected.get();
    if (!entry) continue;
    images.push_back(&entry->image);
    // Where processor time cannot be read, the job counts as working all the time.
    work_ns += entry->image.take_work_ns().value_or(now_ns - run_.work.now().time_ns);
  }
  run_.work.advance(now_ns, work_ns);
  std::ranges::sort(images, {}, [](ProcessImage* image) { return image->identity().start_ns; });
  children_.review(images);
}

void ProcessTable::retire(std::unique_ptr<Entry>& entry, Ending ending) {
  list(*entry);
  entry->image.end(ending, run_.now_ns());
  if (ProcessState* parent = state_of(entry->image.identity().parent_pid); parent && entry->image.state())
    parent->segments().adopt(entry->image.state()->segments());
  remember(*entry);
  gather_process_events(*entry);
  note_peak(*entry, run_.now_ns());
  ended_.push_back(std::move(entry));
}

void ProcessTable::retire_all(pid_t pid, Ending ending) {
  const auto found = live_.find(pid);
  if (found == live_.end()) return;
  PidSlots& slots = found->second;
  // A status from before this belongs to an earlier process with the same pid.
  const uint64_t start_ns = slots.recorded ? slots.recorded->image.identity().start_ns : 0;
  if (slots.recorded) retire(slots.recorded, slots.expected ? Ending::replaced : ending);
  // Its last records may tell of an exec.
  handle_process_events();
  auto last = live_.extract(pid);
  if (last && last.mapped().expected && is_worth_listing(*last.mapped().expected))
    retire(last.mapped().expected, ending);

  const auto reaped = wait_statuses_.extract(pid);
  if (reaped && reaped.mapped().time_ns >= start_ns) {
    on_reaped(pid, reaped.mapped());
  } else if (const auto status = ProcFiles(pid).wait_status()) {
    on_reaped(pid, {*status});
  }
}

void ProcessTable::leave_rest(Ending ending) {
  while (!live_.empty()) retire_all(live_.begin()->first, ending);
}

std::vector<PssBounds::Member> ProcessTable::members() {
  std::vector<PssBounds::Member> members;
  for (auto& [pid, slots] : live_) {
    for (Entry* entry : {slots.expected.get(), slots.recorded.get()}) {
      const std::optional<MemoryStatus> memory = entry ? entry->image.memory() : std::nullopt;
      if (!memory) continue;
      const capture::Process& process = entry->image.identity();
      // An orphan that was found has no parent to be compared with.
      const bool may_be_forked = entry->external_info && !process.parent && pid != program_;
      members.push_back({entry->key, pid, process.parent_pid, process.forked || may_be_forked, *memory});
      break;
    }
  }
  return members;
}

bool ProcessTable::refresh() {
  bool is_steady = true;
  for (auto& [pid, slots] : live_) {
    for (Entry* entry : {slots.expected.get(), slots.recorded.get()}) {
      if (entry) is_steady &= entry->image.refresh_memory();
    }
  }
  return is_steady;
}

bool ProcessTable::has_newcomer() {
  finder_.find_new(found_, true);
  const auto is_unread = [](const auto& live) {
    const Entry* entry = live.second.recorded.get();
    return entry && !live.second.expected && entry->image.rss_bytes() == 0 && !entry->image.memory() &&
           !entry->image.is_gone();
  };
  return std::ranges::any_of(found_, [&](const auto& found) { return !is_live(found.pid); }) ||
         std::ranges::any_of(live_, is_unread);
}

void ProcessTable::settle_ended(bool is_last) {
  const uint64_t now_ns = run_.now_ns();
  ended_.remove_if([&](std::unique_ptr<Entry>& entry) {
    capture::Process& process = entry->image.identity();
    if (!is_last && entry->image.is_looking()) return false;
    if (entry->image.looks()) entry->image.looks()->abandon();
    if (!is_last && process.ending == Ending::vanished && now_ns - process.end_ns < kReapingNs) return false;
    const bool awaits_reaping = process.pid == program_ && !is_program_reaped_ && !is_attached();
    if (!is_last && awaits_reaping && process.ending != Ending::replaced) return false;
    if (process.signal == SIGKILL && entry->cgroup && entry->cgroup->take_oom_kill()) {
      process.oom_killed = true;
      cgroup_ = entry->cgroup;
    }
    final_reports_.push_back(report_of(*entry, now_ns));
    crowds_.summarise(final_reports_.back());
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
    if (entry && entry->is_listed) reports.push_back(report_of(*entry, run_.now_ns()));
  };
  for (const auto& entry : ended_) add(entry);
  for (const auto& [pid, slots] : live_) {
    add(slots.recorded);
    add(slots.expected);
  }
  std::ranges::sort(reports, {}, &capture::Process::id);
  return reports;
}

uint64_t ProcessTable::rss_bytes() const {
  uint64_t sum = 0;
  for (const auto& [pid, slots] : live_) {
    if (slots.recorded) sum += slots.recorded->image.rss_bytes();
    if (slots.expected) sum += slots.expected->image.rss_bytes();
  }
  return sum;
}

bool ProcessTable::has_approached_limit() {
  if (!cgroup_ || !cgroup_->has_approached_limit(rss_bytes())) return false;
  // The commit may have to wait for the one before, and the kill will not.
  cgroup_->read(run_.now_ns());
  return true;
}

void ProcessTable::fill(capture::Run& run) {
  run.installed_paths = run_.stacks.installed().found();
  run.peak_pss_bytes = job_peak_.bytes();
  run.peak_pss_time_ns = job_peak_.time_ns();
  if (is_program_reaped_ && kernel_peak_bytes_ != 0) run.kernel_peak_rss_bytes = kernel_peak_bytes_;
  if (launcher_rss_bytes_ != 0) {
    // A process that grew unseen, after its last poll, may have done so at the job's peak.
    const uint64_t seen_bytes = std::max(largest_peak_bytes_, launcher_rss_bytes_) + kExecBytes;
    run.peak_pss_bound_bytes = std::max(kernel_peak_bytes_, job_peak_.bound_bytes() + kernel_peak_bytes_ -
                                                                std::min(kernel_peak_bytes_, seen_bytes));
  }
  if (!cgroup_) return;
  cgroup_->read(run_.now_ns());
  run.memory_limit_bytes = cgroup_->limit_bytes();
  run.cgroup = cgroup_->reading();
}

}  // namespace memtally::collect
