#include "collect/process/process_image.hpp"

#include <fmt/core.h>
#include <sys/wait.h>

#include <numeric>

#include "collect/rss/copied_pages.hpp"

namespace memtally::collect {
namespace {

constexpr size_t kMaxCommandBytes = 64 << 10;

std::string allocator_name(std::string_view library) {
  if (library.empty()) return "glibc";
  std::string file = std::filesystem::path(library).filename();
  for (const char* name : {"jemalloc", "tcmalloc", "mimalloc"}) {
    if (file.find(name) != std::string::npos) return name;
  }
  return file;
}

}  // namespace

ProcessImage::ProcessImage(RunContext& run, pid_t pid, uint64_t start_ns) : run_(run), files_(pid) {
  process_.pid = pid;
  process_.start_ns = start_ns;
}

void ProcessImage::start_recording(Connection connection) {
  const wire::Hello hello = connection.hello;
  own_pid_ = hello.pid;
  ProcessListener& listener = *this;
  state_ = std::make_unique<ProcessState>(run_, std::move(connection), listener, process_.start_ns);
  if (run_.looks.page) looks_ = std::make_unique<ProcessLooks>(run_, *state_, files_);
  if (hello.is_forked || hello.is_attached)
    state_->set_inherited(inherited_ranges(files_.mappings(), hello.program_break));
  if (!hello.is_attached) return;
  process_.attached = true;
  process_.command = shown_command(files_);
  earlier_peak_rss_bytes_ = files_.status().value_or(MemoryStatus{}).peak_rss_bytes;
}

void ProcessImage::use_status(uint64_t now_ns) {
  const std::optional<MemoryStatus> status = std::exchange(status_, {});
  if (is_in_exec_ || has_ended()) return;
  memory_ = status;
  if (!status) return;
  observe(RssSnapshotPolicy::Trigger::poll, *status, now_ns);
  if (state_) state_->on_poll(files_, *status);
  if (state_) namer_.review(files_, *status, now_ns, process_);
}

std::optional<uint64_t> ProcessImage::take_work_ns() {
  const std::optional<uint64_t> now = files_.processor_ns();
  if (!now) return {};
  // An exec does not reset the clock.
  const uint64_t before = std::exchange(work_ns_, now).value_or(*now);
  return *now - std::min(*now, before);
}

bool ProcessImage::has_copied_more(bool is_last_chance) const {
  // Each copy takes a page fault.
  constexpr uint64_t kMinBytes = 8 << 20;
  const uint64_t faults = memory().value_or(MemoryStatus{}).faults;
  if (!state_ || !process_.forked || faults < kMinBytes / page_bytes()) return false;
  // A worker may be killed at any time, so it is measured whenever it has become half as old again.
  const bool is_due =
      is_last_chance || 2 * (run_.now_ns() - copies_measured_ns_) > copies_measured_ns_ - process_.start_ns;
  return faults > (is_due ? faults_at_copies_ + faults_at_copies_ / 20 : 2 * faults_at_copies_);
}

void ProcessImage::measure_copies(const ProcessState& parent) {
  faults_at_copies_ = memory_.value_or(MemoryStatus{}).faults;
  copies_measured_ns_ = run_.now_ns();
  auto copied = copied_bytes(files_, state_->known().inherited, process_.start_ns, parent.known());
  const auto total = [](const std::vector<capture::StackValue>& values) {
    return std::transform_reduce(values.begin(), values.end(), uint64_t{0}, std::plus{},
                                 std::mem_fn(&capture::StackValue::value));
  };
  if (total(copied) > total(process_.copied)) process_.copied = std::move(copied);
}

bool ProcessImage::refresh_memory() {
  // Only a poll may find that the process is gone.
  ProcFiles files = files_;
  const std::optional<MemoryStatus> status = files.status_with_faults();
  if (status && is_successors(*status)) return true;
  if (memory_) memory_ = status;
  // What a poll has read, and has yet to use, is older.
  if (status_ && status) status_ = status;
  return status || files.is_gone();
}

void ProcessImage::on_about_to_shrink(bool is_last_chance) {
  const std::optional<MemoryStatus> status = has_ended() ? std::nullopt : files_.status_with_faults();
  if (!status) return;
  memory_ = status;
  if (status_) status_ = status;
  // The snapshot may let the program go on, so the job comes first.
  if (before_fall) before_fall(is_last_chance);
  observe(is_last_chance ? RssSnapshotPolicy::Trigger::last_chance : RssSnapshotPolicy::Trigger::release,
          *status, run_.now_ns());
  if (is_last_chance) process_.peak_rss_is_final = status->peak_rss_bytes != 0;
}

void ProcessImage::observe(RssSnapshotPolicy::Trigger trigger, const MemoryStatus& status, uint64_t now_ns) {
  rss_bytes_ = status.rss_bytes;
  if (stack_start_ == 0) stack_start_ = status.stack_start;
  vm_bytes_ = status.vm_bytes;
  hugetlb_bytes_ = std::max(hugetlb_bytes_, status.hugetlb_bytes);
  const uint64_t mark_bytes = status.peak_rss_bytes > earlier_peak_rss_bytes_ ? status.peak_rss_bytes : 0;
  process_.peak_rss_bytes = std::max({process_.peak_rss_bytes, mark_bytes, status.rss_bytes});
  add_to_timeline(now_ns);
  if (state_) state_->consider_snapshot(trigger, files_, status, now_ns);
}

void ProcessImage::add_to_timeline(uint64_t now_ns) {
  timeline_.add({now_ns, state_ ? state_->take_live_high() : 0, rss_bytes_, vm_bytes_,
                 state_ ? state_->take_device_high() : 0});
}

void ProcessImage::on_process_event(const Event& event) {
  const auto tell = [&](pid_t pid, ProcessEvent event) {
    if (pid == own_pid_ && event.kind != ProcessEvent::Kind::reaped) {
      is_in_exec_ = event.kind == ProcessEvent::Kind::exec_begun;
      process_.peak_rss_is_final &= is_in_exec_;
      event.pid = process_.pid;
    } else if (own_pid_ != process_.pid || pid <= 0) {
      return;  // Another pid of its namespace means nothing here.
    }
    process_events_.push_back(std::move(event));
  };
  switch (event.kind) {
    case wire::ProgramStarted::kKind: {
      const auto started = event.as<wire::ProgramStarted>();
      process_.executable = started.executable;
      process_.allocator = allocator_name(started.allocator);
      if (!process_.attached) process_.command.clear();
      return;
    }
    case wire::Argument::kKind: {
      const std::string_view text = event.as<wire::Argument>().text;
      if (command_bytes_ > kMaxCommandBytes) return;
      command_bytes_ += text.size() + 1;
      process_.command.emplace_back(command_bytes_ > kMaxCommandBytes ? wire::kCutMark : text);
      return;
    }
    case wire::Exiting::kKind:
      if (!process_.exit_status) process_.exit_status = event.as<wire::Exiting>().status & 0xff;
      if (looks_ && !has_ended()) looks_->before_exit(!process_.parent);
      return;
    case wire::LookRequested::kKind:
      if (looks_) looks_->request();
      return;
    case wire::ExecBegun::kKind: {
      const auto [pid, path] = event.as<wire::ExecBegun>();
      return tell(pid, {ProcessEvent::Kind::exec_begun, pid, std::string(path)});
    }
    case wire::ProcessCreated::kKind: {
      const pid_t pid = event.as<wire::ProcessCreated>().pid;
      if (own_pid_ == process_.pid)
        process_events_.push_back({.kind = ProcessEvent::Kind::created, .pid = pid, .stack = event.stack});
      return;
    }
    case wire::ExecFailed::kKind: {
      const pid_t pid = event.as<wire::ExecFailed>().pid;
      return tell(pid, {ProcessEvent::Kind::exec_failed, pid});
    }
    case wire::ChildReaped::kKind: {
      const auto [pid, wait_status] = event.as<wire::ChildReaped>();
      return tell(pid, {ProcessEvent::Kind::reaped, pid, "", wait_status});
    }
    default:
      return;
  }
}

void ProcessImage::end(capture::Ending ending, uint64_t now_ns) {
  if (has_ended()) return;
  if (ending == capture::Ending::detached) on_about_to_shrink(true);
  process_.ending = ending;
  process_.end_ns = now_ns;
  const bool is_alive = ending == capture::Ending::left_running || ending == capture::Ending::detached;
  if (state_ && !is_alive) state_->drain_remains(now_ns);
  if (state_) add_to_timeline(now_ns);
  if (ending != capture::Ending::vanished) return;
  if (is_in_exec_) {
    process_.ending = capture::Ending::replaced;
  } else if (process_.exit_status) {
    process_.ending = capture::Ending::exited;
  }
}

void ProcessImage::set_wait_status(int wait_status) {
  const bool was_killed = WIFSIGNALED(wait_status);
  process_.ending = was_killed ? capture::Ending::signalled : capture::Ending::exited;
  process_.signal = was_killed ? WTERMSIG(wait_status) : 0;
  process_.exit_status = was_killed ? 128 + process_.signal : WEXITSTATUS(wait_status);
}

capture::Process ProcessImage::report(uint64_t now_ns) {
  capture::Process process = process_;
  if (!has_ended()) process.end_ns = now_ns;
  process.timeline = timeline_.points();
  if (state_) state_->fill(process);
  for (capture::DeviceGap& gap : process.device_gaps) {
    if (process.attached) gap.reason = "a driver reports only to a memtally that was there when it started";
  }
  if (looks_) process.looks = looks_->found();
  process.looks.is_under_way = is_looking();
  if (hugetlb_bytes_ > 0) {
    process.warnings.push_back(fmt::format(
        "It also held {} MiB of hugetlbfs pages, which the kernel leaves out of RSS.", hugetlb_bytes_ >> 20));
  }
  return process;
}

}  // namespace memtally::collect
