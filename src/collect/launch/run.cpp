#include "collect/launch/run.hpp"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <filesystem>
#include <optional>

#include "capture/sqlite/epilogue.hpp"
#include "collect/launch/collector_process.hpp"
#include "collect/launch/environment.hpp"
#include "collect/launch/program.hpp"
#include "collect/launch/signal_relay.hpp"
#include "collect/process/proc_files.hpp"
#include "collect/rss/cgroup.hpp"
#include "wire/sampling.hpp"

namespace memtally::collect {
namespace {

/// As waitpid would give it.
int wait_status_of(const siginfo_t& info) {
  if (info.si_code == CLD_EXITED) return W_EXITCODE(info.si_status, 0);
  return info.si_status | (info.si_code == CLD_DUMPED ? WCOREFLAG : 0);
}

/// Waits for the program and the collector. Its memory does not grow with the job, and it never waits for the
/// collector without a deadline.
class Supervisor {
 public:
  Supervisor(const CollectorSetup& setup, SignalWitness& witness, SignalRelay& signals,
             CollectorProcess& collector)
      : setup_(setup), witness_(witness), signals_(signals), collector_(collector) {}

  /// Returns the program's wait status.
  int supervise() {
    for (;;) {
      signals_.relay();
      if (signals_.is_interrupted() && !std::exchange(has_told_interruption_, true))
        collector_.send({SupervisorMessage::Kind::interrupted});
      collector_.exchange();
      while (take_child_event()) continue;
      if (wait_status_) collector_.watch();
      if (collector_.pid() == 0 && !std::exchange(has_seen_collector_end_, true)) on_collector_gone();
      if (wait_status_ && collector_.pid() == 0) return *wait_status_;

      const bool must_look = wait_status_ || collector_.has_unsent();
      std::array<pollfd, 2> sources{{{signals_.descriptor(), POLLIN}, {collector_.descriptor(), POLLIN}}};
      poll(sources.data(), sources.size(),
           signals_.timeout_ms().value_or(must_look ? CollectorProcess::kWatchIntervalMs : -1));
    }
  }

  bool was_out_of_memory() const { return was_out_of_memory_; }

 private:
  /// False if no child has ended or stopped.
  bool take_child_event() {
    siginfo_t info{};
    rusage usage{};
    // libc's waitid does not give the usage. The child stays until it has been dealt with.
    if (syscall(SYS_waitid, P_ALL, 0, &info, WEXITED | WSTOPPED | WNOHANG | WNOWAIT, &usage) != 0 ||
        info.si_pid == 0)
      return false;
    const pid_t pid = info.si_pid;
    if (info.si_code == CLD_STOPPED || info.si_code == CLD_TRAPPED) {
      info = {};
      if (waitid(P_PID, pid, &info, WSTOPPED | WNOHANG) == 0 && info.si_pid == pid) on_stopped(info);
      return true;
    }
    on_ended(pid, wait_status_of(info), usage);
    waitpid(pid, nullptr, 0);
    return true;
  }

  void on_stopped(const siginfo_t& info) {
    if (info.si_pid == witness_.pid()) kill(info.si_pid, SIGCONT);
    if (is_program(info.si_pid) && info.si_code == CLD_STOPPED) signals_.on_program_stopped(info.si_status);
  }

  void on_ended(pid_t pid, int wait_status, const rusage& usage) {
    const auto is_oom_kill = [&] { return wait_status == SIGKILL && cgroup_.take_oom_kill(); };
    if (pid == witness_.pid()) return witness_.on_ended();
    if (pid == collector_.pid()) return collector_.on_ended(wait_status, is_oom_kill());
    if (is_program(pid)) {
      signals_.on_program_ended();
      wait_status_ = wait_status;
      was_out_of_memory_ = is_oom_kill();
      if (was_out_of_memory_ && collector_.pid() == 0) write_epilogue();
    }
    collector_.send({SupervisorMessage::Kind::reaped, pid, wait_status,
                     static_cast<uint64_t>(usage.ru_maxrss) << 10, ProcFiles(pid).has_reaped_children()});
  }

  bool is_program(pid_t pid) const { return pid == setup_.program && !wait_status_; }

  void on_collector_gone() {
    setup_.socket.close();
    if (!collector_.has_finished()) write_epilogue();
  }

  void write_epilogue() const {
    capture::write_epilogue(collector_.result().path,
                            {.start_unix_ns = setup_.run.start_unix_ns,
                             .stop_reason = collector_.result().stop_reason,
                             .oom_kills = cgroup_.oom_kills(),
                             .oom_killed_pid = was_out_of_memory_ ? setup_.program : 0});
  }

  const CollectorSetup& setup_;
  SignalWitness& witness_;
  SignalRelay& signals_;
  CollectorProcess& collector_;
  MemoryCgroup cgroup_{base::read_file("/proc/self/cgroup").value_or("")};
  std::optional<int> wait_status_;
  bool was_out_of_memory_ = false;
  bool has_told_interruption_ = false;
  bool has_seen_collector_end_ = false;
};

}  // namespace

capture::Run describe_run(const RunOptions& options) {
  std::error_code error;
  const auto since_epoch = std::chrono::system_clock::now().time_since_epoch();
  return {.memtally_version = options.version,
          .command = options.command,
          .directory = std::filesystem::current_path(error),
          .host = host_name(),
          .rank = find_rank(environ),
          .start_unix_ns = static_cast<uint64_t>(std::chrono::nanoseconds(since_epoch).count()),
          .sample_bytes = options.sample_bytes,
          .object_sample_bytes = wire::kObjectSampleBytes};
}

RunResult run(const RunOptions& options) {
  const std::string path = find_program(options.command.front());
  capture::Run run_info = describe_run(options);
  const BlockedSignals blocked;
  JobSocket socket(options.sample_bytes);
  socket.page().takes_looks = options.holders;
  if (options.holders) run_info.look_directory = socket.directory();
  HeldProgram program(path, options.command,
                      probe_environment(socket.directory(), options.devices, run_info.warnings), blocked);
  // The job's orphans become this process's children, so they can be told from strangers.
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  const CollectorSetup setup{options, std::move(run_info), socket, getpid(), program.pid(), path};
  SignalWitness witness(program.pid());
  SignalRelay signals(program.pid(), witness);
  CollectorProcess collector(setup);
  Supervisor supervisor(setup, witness, signals, collector);

  // If this throws, the collector removes the capture.
  program.release();
  collector.send({SupervisorMessage::Kind::started});
  base::close_inherited_descriptors(true);
  const int wait_status = supervisor.supervise();
  RunResult result = collector.result();
  result.wait_status = wait_status;
  if (std::error_code error; !collector.has_finished() && !std::filesystem::exists(result.path, error))
    result.write_failure = result.path + " was removed during the run, and " + result.stop_reason;
  result.was_out_of_memory = supervisor.was_out_of_memory();
  return result;
}

}  // namespace memtally::collect
