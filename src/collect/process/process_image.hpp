// One process image: who it is, how its RSS moves, and its recording if it has one.
#pragma once

#include <memory>

#include "collect/looks/process_looks.hpp"
#include "collect/process/process_namer.hpp"
#include "collect/process/process_state.hpp"
#include "collect/rss/timeline.hpp"

namespace memtally::collect {

/// What one process says about another, or about its own successor.
struct ProcessEvent {
  enum class Kind { exec_begun, exec_failed, reaped, created };
  Kind kind;
  pid_t pid;
  std::string path;
  int wait_status = 0;
  base::StackId stack{};  ///< The one that created it.
};

class ProcessImage final : ProcessListener {
 public:
  /// Without a recording so far.
  ProcessImage(RunContext& run, pid_t pid, uint64_t start_ns);

  void start_recording(Connection connection);
  bool is_recorded() const { return state_ != nullptr; }
  /// Null unless it is recorded.
  ProcessState* state() { return state_.get(); }

  /// True if there may be more.
  bool drain(uint64_t now_ns) { return state_ && state_->drain(now_ns); }
  /// Null unless it is recorded with --holders.
  ProcessLooks* looks() { return looks_.get(); }
  void review_looks() {
    if (looks_) looks_->review(!has_ended() && !is_in_exec_);
  }
  bool is_looking() const { return looks_ && looks_->is_busy(); }
  std::vector<ProcessEvent> take_process_events() { return std::exchange(process_events_, {}); }

  /// Reading and using the status are apart so that the ring can be drained between them: only then is it
  /// known whether the status was still this image's, or already that of its successor.
  void read_status() { status_ = files_.status_with_faults(); }
  bool has_status() const { return status_.has_value(); }
  void drop_status() { status_.reset(); }
  void use_status(uint64_t now_ns);
  bool is_gone() const { return files_.is_gone(); }
  uint64_t rss_bytes() const { return is_in_exec_ ? 0 : rss_bytes_; }
  /// As last read. Nothing unless the image has memory of its own.
  std::optional<MemoryStatus> memory() const { return is_in_exec_ || has_ended() ? std::nullopt : memory_; }
  /// Reads `memory` again. False if the process is in the middle of giving it all back.
  bool refresh_memory();
  /// Whether the status that has been read is that of a later image.
  bool has_successor() const { return status_ && is_successors(*status_); }
  /// For an exec that the probe did not see.
  void on_unannounced_exec() { is_in_exec_ = true; }
  const ProcFiles& files() const { return files_; }

  /// The processor time that it has used since the last call. Nothing if that cannot be read.
  std::optional<uint64_t> take_work_ns();
  /// Whether it is a forked child that may have copied much more of its parent's memory since that was
  /// measured.
  bool has_copied_more(bool is_last_chance) const;
  void measure_copies(const ProcessState& parent);

  /// Reads what is left in the ring, unless it runs on.
  void end(capture::Ending ending, uint64_t now_ns);
  void set_wait_status(int wait_status);
  bool has_ended() const { return process_.ending != capture::Ending::running; }

  /// The fields that the table of processes decides.
  capture::Process& identity() { return process_; }
  /// Its `stacks` are the rows that have changed since the last call.
  capture::Process report(uint64_t now_ns);

  /// Called before the image exits, execs or gives much memory back, while it waits.
  std::function<void(bool is_last_chance)> before_fall;

 private:
  void on_about_to_shrink(bool is_last_chance) override;
  void on_process_event(const Event& event) override;
  void observe(RssSnapshotPolicy::Trigger trigger, const MemoryStatus& status, uint64_t now_ns);
  bool is_successors(const MemoryStatus& status) const {
    return stack_start_ != 0 && status.stack_start != 0 && status.stack_start != stack_start_;
  }
  void add_to_timeline(uint64_t now_ns);

  RunContext& run_;
  capture::Process process_;
  ProcFiles files_;
  std::optional<MemoryStatus> status_;
  std::optional<MemoryStatus> memory_;
  uint64_t rss_bytes_ = 0;
  uint64_t earlier_peak_rss_bytes_ = 0;  ///< The kernel's mark at an attach. Only a higher one counts.
  uint64_t stack_start_ = 0;
  uint64_t vm_bytes_ = 0;
  uint64_t hugetlb_bytes_ = 0;
  std::optional<uint64_t> work_ns_;
  uint64_t faults_at_copies_ = 0;
  uint64_t copies_measured_ns_ = 0;
  Timeline timeline_;
  ProcessNamer namer_;
  std::unique_ptr<ProcessState> state_;
  std::unique_ptr<ProcessLooks> looks_;
  pid_t own_pid_ = 0;  ///< Differs from the true one inside a pid namespace.
  bool is_in_exec_ = false;
  size_t command_bytes_ = 0;
  std::vector<ProcessEvent> process_events_;
};

}  // namespace memtally::collect
