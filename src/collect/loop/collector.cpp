#include "collect/loop/collector.hpp"

#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <new>
#include <optional>
#include <tuple>
#include <vector>

#include "collect/armnn/armnn_receiver.hpp"
#include "collect/launch/environment.hpp"
#include "collect/loop/capture_committer.hpp"
#include "collect/loop/cpu_affinity.hpp"
#include "collect/loop/malloc_tuning.hpp"
#include "collect/loop/own_limits.hpp"
#include "collect/process/process_table.hpp"

namespace memtally::collect {
namespace {

// A commit bounds what a crash loses and how old a live report is, and a second is soon enough for both.
constexpr uint64_t kCommitNs = 1000 * kMillisecond;
// How long to wait for the child of a fork to connect. If the fork failed, none ever will.
constexpr uint64_t kForkPatienceNs = 250 * kMillisecond;

void tell(const Channel& supervisor, CollectorMessage kind, const std::string& text) {
  supervisor.send(static_cast<char>(kind) + text);
}

/// The draining thread's loop.
class Collector {
 public:
  Collector(const CollectorSetup& setup, Channel& supervisor, RunContext& context,
            CaptureCommitter& committer, const ArmnnReceiver* armnn, JobRecord& job)
      : setup_(setup),
        supervisor_(supervisor),
        context_(context),
        socket_(setup.socket),
        committer_(committer),
        armnn_(armnn),
        job_(job) {}

  /// Returns when the job is over, or when recording has to stop.
  void collect() {
    if (!setup_.is_attach) table_.on_program_started(setup_.program_path);
    if (!table_.can_read_rss()) {
      job_.run.warnings.emplace_back(
          "RSS was not recorded: /proc belongs to another pid namespace, or hides the job's processes. Mount "
          "a /proc for this namespace, as unshare --mount-proc does.");
    }
    wire::JobPage& page = socket_.page();
    while (!is_over()) {
      page.heartbeat.fetch_add(1);
      // Set before the rings are read, so that a writer who adds work later clears it and prevents sleep.
      page.collector_sleeps.store(1);
      const bool has_more = take_turn();
      const uint64_t now_ns = context_.now_ns();
      if (!has_more && now_ns < next_poll_ns_ && !has_everyone_ended())
        wire::futex_wait(page.collector_sleeps, 1, next_poll_ns_ - now_ns);
    }
    affinity_.keep_off(std::nullopt);
    gave_up_ = page.gave_up.load();
    // From here on, no process waits for its ring.
    socket_.close();
    if (!job_.run.stop_reason.empty()) return;
    table_.leave_rest(setup_.is_attach ? capture::Ending::detached : capture::Ending::left_running);
    for (; table_.review_looks() && !is_interrupted_ && job_.run.stop_reason.empty(); read_supervisor()) {
      page.heartbeat.fetch_add(1);
      usleep(1000);
    }
  }

  void commit(bool is_last) {
    std::vector<capture::Process> reports = table_.take_reports(is_last);
    for (capture::Process& process : reports) {
      if (armnn_) armnn_->fill(process);
      keep_for_summary(process);
    }
    capture::Run& run = job_.run;
    run.duration_ns = context_.now_ns();
    run.snapshot_time_ns = context_.budgets.snapshots.spent_ns();
    table_.fill(run);
    if (!is_last) gave_up_ = socket_.page().gave_up.load();
    if (gave_up_ > 0 && std::exchange(run.lost_events, gave_up_) == 0) {
      run.warnings.emplace_back(
          "Recording stopped early in a process, which ran on: memtally did not answer it for 10 s, or it "
          "ran out of address space.");
    }
    committer_.commit(run, std::move(reports));
  }

 private:
  /// Drains the rings, and polls the processes if that is due. True if a ring may hold more.
  bool take_turn() {
    const uint64_t now_ns = context_.now_ns();
    const bool is_poll = read_supervisor() || now_ns >= next_poll_ns_;
    // In this order, a process that is seen to be gone has had all of its images accepted.
    if (is_poll) table_.read_statuses();
    for (Connection& connection : socket_.accept()) table_.connect(std::move(connection));
    const bool has_more = table_.drain();
    if (is_poll) table_.take_look_requests();
    table_.review_looks();
    malloc_tuning_.review();
    if (!is_poll) return has_more;

    table_.find_others(false);
    list_unconnected();
    table_.use_statuses();
    // An attached program is not the supervisor's child, so nobody reports its end.
    if (setup_.is_attach && !program_ended_ns_ && !table_.is_live(setup_.program)) program_ended_ns_ = now_ns;
    if (const auto reason = own_limits_.review(table_.rss_bytes(), now_ns)) stop(*reason);
    committer_.take_new_stacks();
    consider_commit(now_ns, has_more);
    const bool is_crowded = !program_ended_ns_ && (committer_.is_busy() || committer_.is_symbolizing());
    affinity_.keep_off(is_crowded ? std::optional(socket_.page().program_processor.load()) : std::nullopt);
    // Once the program has ended, the user is waiting for the rest, so polls become frequent again.
    next_poll_ns_ = context_.now_ns() + poll_interval_ns(program_ended_ns_ ? 0 : now_ns, table_.live_count());
    return has_more;
  }

  void consider_commit(uint64_t now_ns, bool is_behind) {
    // The kernel may kill the collector along with the job, and then the last commit is all that is left.
    is_near_limit_ |= table_.has_approached_limit();
    // The program is about to wait for a ring that is behind, so a commit gives way to it for a while.
    const bool is_due = now_ns >= next_commit_ns_ + (is_behind ? kCommitNs / 2 : 0);
    if (committer_.is_busy()) return;
    if (!is_due && is_near_limit_ && extra_commits_.level() > 0) {
      extra_commits_.spend_on([&] { commit(false); });
      is_near_limit_ = false;
    }
    if (!is_due) return;
    commit(false);
    is_near_limit_ = false;
    next_commit_ns_ = now_ns + kCommitNs;
    table_.forget_approach();
  }

  /// Handles the supervisor's messages. True if a process has ended.
  bool read_supervisor() {
    bool has_reaped = false;
    while (const auto message = supervisor_.receive_value<SupervisorMessage>(0)) {
      is_interrupted_ |= message->kind == SupervisorMessage::Kind::interrupted;
      if (message->kind != SupervisorMessage::Kind::reaped) continue;
      has_reaped = true;
      table_.on_reaped(message->pid, {message->wait_status, message->peak_rss_bytes, message->had_children});
      if (message->pid == setup_.program && !program_ended_ns_) program_ended_ns_ = context_.now_ns();
    }
    if (!supervisor_.is_open() && setup_.is_attach) is_interrupted_ = true;
    if (!supervisor_.is_open() && !setup_.is_attach) stop("memtally run was killed");
    return has_reaped;
  }

  void stop(const std::string& reason) {
    if (!job_.run.stop_reason.empty()) return;
    job_.run.stop_reason = reason;
    tell(supervisor_, CollectorMessage::stopped, reason);
  }

  void list_unconnected() {
    wire::JobPage& page = socket_.page();
    if (std::exchange(unconnected_, page.unconnected.load()) == unconnected_) return;
    for (auto& entry : page.unconnected_pids) {
      if (const pid_t pid = entry.exchange(0); pid > 0) table_.on_unconnected(pid);
    }
  }

  bool has_everyone_ended() {
    return program_ended_ns_ && table_.live_count() == 0 &&
           (socket_.page().pending_forks.load() <= 0 ||
            context_.now_ns() - *program_ended_ns_ >= kForkPatienceNs);
  }

  bool is_over() {
    if (!job_.run.stop_reason.empty()) return true;
    if (!program_ended_ns_ && !(setup_.is_attach && is_interrupted_)) return false;
    const uint64_t waited_ns = context_.now_ns() - program_ended_ns_.value_or(0);
    if (is_interrupted_ || static_cast<double>(waited_ns) >= setup_.options.linger_seconds * 1e9) {
      // Whatever is left running must be listed.
      table_.find_others(true);
      next_poll_ns_ = 0;
      // A program that has stopped the probe itself expects all that it did until then to count.
      constexpr int kMaxLastTurns = 64;
      for (int turns = 1; take_turn() && setup_.is_attach && turns < kMaxLastTurns;) ++turns;
      return true;
    }
    if (!has_everyone_ended()) return false;
    // A child may have connected since the last turn.
    next_poll_ns_ = 0;
    take_turn();
    return table_.live_count() == 0 && !table_.find_others(true);
  }

  void keep_for_summary(capture::Process& process) {
    auto bulk =
        std::tuple(std::move(process.host.stacks), std::move(process.timeline), std::move(process.trace),
                   std::move(process.snapshots), std::move(process.operation_time));
    const auto index = static_cast<size_t>(process.id);
    if (index >= job_.processes.size()) job_.processes.resize(index + 1);
    job_.processes[index] = process;
    std::tie(process.host.stacks, process.timeline, process.trace, process.snapshots,
             process.operation_time) = std::move(bulk);
  }

  const CollectorSetup& setup_;
  Channel& supervisor_;
  RunContext& context_;
  JobSocket& socket_;
  CaptureCommitter& committer_;
  const ArmnnReceiver* armnn_;
  JobRecord& job_;
  ProcessTable table_{context_, setup_.is_attach ? setup_.program : setup_.supervisor, setup_.program,
                      socket_.directory()};
  CpuAffinity affinity_;
  MallocTuning malloc_tuning_;
  OwnLimits own_limits_;
  bool is_interrupted_ = false;
  bool is_near_limit_ = false;
  TimeBudget extra_commits_{100 * kMillisecond, 0.005};
  uint32_t gave_up_ = 0;
  std::optional<uint64_t> program_ended_ns_;
  uint64_t next_poll_ns_ = 0;
  uint64_t next_commit_ns_ = kCommitNs / 4;
  uint32_t unconnected_ = 0;
};

/// Limits that are meant for the program need not hold the collector back.
void lift_soft_limits() {
  for (const auto resource : {RLIMIT_NOFILE, RLIMIT_AS, RLIMIT_DATA}) {
    rlimit limit{};
    getrlimit(resource, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(resource, &limit);
  }
}

void record(const CollectorSetup& setup, Channel& supervisor) {
  const RunOptions& options = setup.options;
  JobRecord job{.path = expand_output_name(options.output, setup.program, setup.run.rank), .run = setup.run};
  RunContext context{RunClock{monotonic_ns()}, options.sample_bytes, options.devices, {options.all_stacks}};
  context.object_sample_bytes = setup.run.object_sample_bytes;
  if (options.holders) context.looks = {&setup.socket.page(), options.holders_memory_bytes};
  std::optional<ArmnnReceiver> armnn;
  if (options.armnn) armnn.emplace(context.clock);
  std::optional<CaptureCommitter> committer;
  std::optional<Collector> collector;
  const auto make_capture = [&] {
    committer.emplace(job.path, options.force, context.stacks, setup.variables, setup.file_labels);
    collector.emplace(setup, supervisor, context, *committer, armnn ? &*armnn : nullptr, job);
  };
  // An attach that fails must not cost the capture that it would have replaced.
  if (std::error_code error; !setup.is_attach || !options.force || !std::filesystem::exists(job.path, error))
    make_capture();
  setup.socket.open();
  tell(supervisor, CollectorMessage::ready, job.path);
  const auto start = supervisor.receive_value<SupervisorMessage>(-1);
  if (!start || start->kind != SupervisorMessage::Kind::started) {
    if (!committer) return;
    committer.reset();
    std::filesystem::remove(job.path);
    return;
  }
  if (!committer) make_capture();

  collector->commit(false);
  collector->collect();
  if (armnn) armnn->stop();
  collector->commit(true);
  collector.reset();
  committer->finish(job.run, [&, last = size_t{0}](size_t unnamed) mutable {
    if (std::exchange(last, unnamed) != unnamed) setup.socket.page().heartbeat.fetch_add(1);
    options.progress(unnamed);
  });
  if (!committer->failure().empty()) {
    // SQLite does not allocate through `new`.
    if (committer->failure().find("out of memory") != std::string::npos) _exit(kCollectorOutOfMemory);
    tell(supervisor, CollectorMessage::write_failure, committer->failure());
    job.path.clear();
  }
  tell(supervisor, CollectorMessage::finished, options.summarize(job));
}

}  // namespace

void run_collector(const CollectorSetup& setup, Channel supervisor) noexcept {
  prctl(PR_SET_NAME, "memtally-record");
  // Even if it is stopped then, it must notice the supervisor's end.
  prctl(PR_SET_PDEATHSIG, SIGCONT);
  // A core dump of memtally could overwrite the program's.
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  // An exception would leave the tables half changed, on whichever thread. The last commit is sound.
  std::set_new_handler([] { _exit(kCollectorOutOfMemory); });
  lift_soft_limits();
  MallocTuning::prepare();
  base::close_inherited_descriptors(true);
  try {
    record(setup, supervisor);
  } catch (const std::exception& error) {
    tell(supervisor, CollectorMessage::failed, error.what());
  }
  if (!supervisor.is_open() || getppid() != setup.supervisor) setup.socket.remove_directory();
  _exit(0);
}

}  // namespace memtally::collect
