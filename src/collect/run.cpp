#include "collect/run.hpp"

#include <fmt/core.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <chrono>

#include "collect/armnn_receiver.hpp"
#include "collect/courtesy.hpp"
#include "collect/environment.hpp"
#include "collect/own_heap.hpp"
#include "collect/process_table.hpp"
#include "collect/program.hpp"
#include "collect/publisher.hpp"
#include "collect/signal_relay.hpp"

namespace memtally::collect {
namespace {

constexpr uint64_t kCommitNs = 1000 * kMillisecond;
constexpr uint64_t kLeastMoveBytes = 256 << 10;
// A fork that failed is never answered by a child.
constexpr uint64_t kForkPatienceNs = 250 * kMillisecond;

/// The draining thread's loop.
class Collector {
 public:
  Collector(const RunOptions& options, RunContext& context, JobSocket& socket, Publisher& publisher,
            SignalRelay& signals, const ArmnnReceiver* armnn, RunResult& result)
      : options_(options),
        context_(context),
        socket_(socket),
        publisher_(publisher),
        signals_(signals),
        armnn_(armnn),
        result_(result) {}

  void collect(pid_t program, const std::string& path) {
    program_ = program;
    table_.expect(program, getpid(), path);
    wire::JobPage& page = socket_.page();
    while (!is_over()) {
      page.heartbeat.fetch_add(1);
      // Set before looking, so that whoever brings work after the look will clear it.
      page.collector_sleeps.store(1);
      const bool has_more = take_turn();
      const uint64_t now_ns = context_.now_ns();
      if (!has_more && now_ns < next_poll_ns_ && !has_everyone_ended())
        wire::futex_wait(page.collector_sleeps, 1, next_poll_ns_ - now_ns);
    }
    courtesy_.keep_off(std::nullopt);
    table_.leave_rest_running();
  }

  void commit(bool is_last) {
    std::vector<capture::Process> reports = table_.take_reports(is_last);
    for (capture::Process& process : reports) {
      if (armnn_) armnn_->fill(process);
      keep_for_summary(process);
    }
    capture::Run& run = result_.run;
    run.duration_ns = context_.now_ns();
    run.picture_time_ns = context_.budgets.pictures.spent_ns();
    table_.fill(run);
    if (const uint32_t gave_up = socket_.page().gave_up.load();
        gave_up > 0 && std::exchange(run.lost_events, gave_up) == 0) {
      run.warnings.emplace_back(
          "Recording stopped early in a process, which ran on: memtally did not answer it for 10 s, or it "
          "ran out of address space.");
    }
    publisher_.commit(run, std::move(reports));
  }

 private:
  /// True if a ring may hold more.
  bool take_turn() {
    const uint64_t now_ns = context_.now_ns();
    const bool is_poll = reap_program() || now_ns >= next_poll_ns_;
    // In this order, a process that is seen to be gone has had all of its images accepted.
    if (is_poll) table_.read_statuses();
    for (Connection& connection : socket_.accept()) table_.connect(std::move(connection));
    const bool has_more = table_.drain();
    own_heap_.review();
    if (!is_poll) return has_more;

    list_unconnected();
    table_.use_statuses();
    publisher_.take_new_stacks();
    // The program is about to wait for a ring that is behind, so a commit gives way to it for a while.
    if (now_ns >= next_commit_ns_ + (has_more ? kCommitNs / 2 : 0) && !publisher_.is_busy()) {
      commit(false);
      next_commit_ns_ = now_ns + kCommitNs;
    }
    const bool is_crowded = !program_ended_ns_ && (publisher_.is_busy() || publisher_.is_naming());
    courtesy_.keep_off(is_crowded ? std::optional(socket_.page().program_processor.load()) : std::nullopt);
    next_poll_ns_ = context_.now_ns() + poll_interval_ns(now_ns);
    return has_more;
  }

  /// A poll costs about 15 µs a process, and may hold up one of the program's threads. Short runs get a finer
  /// timeline, for as long as their RSS moves.
  uint64_t poll_interval_ns(uint64_t now_ns) {
    const uint64_t rss_bytes = table_.rss_bytes();
    if (std::max(rss_bytes, moved_rss_bytes_) - std::min(rss_bytes, moved_rss_bytes_) >= kLeastMoveBytes) {
      moved_rss_bytes_ = rss_bytes;
      moved_ns_ = now_ns;
    }
    const uint64_t calm_ns = program_ended_ns_ ? 0 : now_ns - moved_ns_;
    return std::max(std::clamp(std::max(now_ns / 1000, calm_ns / 8), 2 * kMillisecond, 10 * kMillisecond),
                    table_.live_count() * kMillisecond / 2);
  }

  /// True at the one call that finds the program ended.
  bool reap_program() {
    siginfo_t info{};
    if (program_ended_ns_ || waitid(P_PID, program_, &info, WEXITED | WNOHANG | WNOWAIT) != 0 ||
        info.si_pid == 0)
      return false;
    signals_.on_program_ended();
    waitpid(program_, &result_.wait_status, 0);
    table_.on_reaped(program_, result_.wait_status);
    program_ended_ns_ = context_.now_ns();
    return true;
  }

  void list_unconnected() {
    wire::JobPage& page = socket_.page();
    if (std::exchange(unconnected_, page.unconnected.load()) == unconnected_) return;
    for (auto& entry : page.unconnected_pids) {
      const pid_t pid = entry.exchange(0);
      if (pid <= 0 || table_.is_live(pid)) continue;
      const std::string status = read_file(ProcFiles(pid).path("status")).value_or("");
      table_.expect(pid, static_cast<pid_t>(number_after(status, "PPid:").value_or(0)), std::nullopt);
    }
  }

  bool has_everyone_ended() {
    return program_ended_ns_ && table_.live_count() == 0 &&
           (socket_.page().pending_forks.load() <= 0 ||
            context_.now_ns() - *program_ended_ns_ >= kForkPatienceNs);
  }

  bool is_over() {
    if (!program_ended_ns_) return false;
    const uint64_t waited_ns = context_.now_ns() - *program_ended_ns_;
    if (signals_.is_interrupted() || static_cast<double>(waited_ns) >= options_.linger_seconds * 1e9)
      return true;
    if (!has_everyone_ended()) return false;
    // A child may have connected since the last turn.
    next_poll_ns_ = 0;
    take_turn();
    return table_.live_count() == 0;
  }

  void keep_for_summary(capture::Process& process) {
    auto bulk = std::tuple(std::move(process.stacks), std::move(process.timeline), std::move(process.trace),
                           std::move(process.pictures), std::move(process.operation_time));
    const auto index = static_cast<size_t>(process.id);
    if (index >= result_.processes.size()) result_.processes.resize(index + 1);
    result_.processes[index] = process;
    std::tie(process.stacks, process.timeline, process.trace, process.pictures, process.operation_time) =
        std::move(bulk);
  }

  const RunOptions& options_;
  RunContext& context_;
  JobSocket& socket_;
  Publisher& publisher_;
  SignalRelay& signals_;
  const ArmnnReceiver* armnn_;
  RunResult& result_;
  ProcessTable table_{context_};
  Courtesy courtesy_;
  OwnHeap own_heap_;
  pid_t program_ = 0;
  std::optional<uint64_t> program_ended_ns_;
  uint64_t next_poll_ns_ = 0;
  uint64_t next_commit_ns_ = kCommitNs / 4;
  uint64_t moved_rss_bytes_ = 0;
  uint64_t moved_ns_ = 0;
  uint32_t unconnected_ = 0;
};

capture::Run describe_run(const RunOptions& options) {
  std::error_code error;
  const auto since_epoch = std::chrono::system_clock::now().time_since_epoch();
  return {.memtally_version = options.version,
          .command = options.command,
          .directory = std::filesystem::current_path(error),
          .host = host_name(),
          .rank = find_rank(),
          .start_unix_ns = static_cast<uint64_t>(std::chrono::nanoseconds(since_epoch).count()),
          .sample_bytes = options.sample_bytes};
}

/// Once the program has been forked, limits that are meant for it need not hold the collector back.
void lift_soft_limits() {
  for (const auto resource : {RLIMIT_NOFILE, RLIMIT_AS, RLIMIT_DATA}) {
    rlimit limit{};
    getrlimit(resource, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(resource, &limit);
  }
}

}  // namespace

RunResult run(const RunOptions& options) {
  const std::string path = find_program(options.command.front());
  RunResult result{.run = describe_run(options)};
  RunContext context{RunClock{monotonic_ns()}, options.sample_bytes, options.devices};
  SignalRelay signals;
  JobSocket socket(options.sample_bytes);
  HeldProgram program(path, options.command,
                      probe_environment(socket.directory(), options.devices, result.run.warnings), signals);
  lift_soft_limits();
  OwnHeap::prepare();

  std::optional<ArmnnReceiver> armnn;
  if (options.armnn) armnn.emplace(context.clock);
  result.path = expand_output_name(options.output, program.pid());
  std::optional<Publisher> publisher(std::in_place, result.path, options.force, context.stacks);
  signals.start(program.pid(), [&page = socket.page()] { page.wake_collector(); });
  try {
    program.release();
  } catch (const LaunchError&) {
    publisher.reset();
    std::filesystem::remove(result.path);
    throw;
  }
  close_inherited_descriptors(true);

  {
    Collector collector(options, context, socket, *publisher, signals, armnn ? &*armnn : nullptr, result);
    collector.commit(false);
    collector.collect(program.pid(), path);
    if (armnn) armnn->stop();
    collector.commit(true);
  }
  publisher->finish(result.run, options.progress);
  result.write_failure = publisher->failure();
  return result;
}

}  // namespace memtally::collect
