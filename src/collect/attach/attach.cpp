#include "collect/attach/attach.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <filesystem>
#include <system_error>
#include <utility>

#include "capture/sqlite/epilogue.hpp"
#include "collect/attach/borrow_thread.hpp"
#include "collect/attach/target.hpp"
#include "collect/launch/collector_process.hpp"
#include "collect/launch/environment.hpp"
#include "collect/launch/signal_relay.hpp"
#include "collect/loop/time_budget.hpp"
#include "wire/sampling.hpp"

namespace memtally::collect {
namespace {

/// Empty at the end of the input.
std::string hear_from_host() {
  std::string text;
  for (char c = 0; read(STDIN_FILENO, &c, 1) == 1 && c != '\0';) text += c;
  return text;
}

void say_to_host(const std::string& text) {
  [[maybe_unused]] const ssize_t written = write(STDOUT_FILENO, text.c_str(), text.size() + 1);
}

FileLabels hear_file_labels() {
  FileLabels labels;
  for (std::string file; !(file = hear_from_host()).empty();) labels[file] = hear_from_host();
  return labels;
}

void start_probe_from_outside(const Target& target, const std::filesystem::path& directory) {
  const std::filesystem::path outcome_file = directory / "outcome";
  const base::Descriptor file(open(outcome_file.c_str(), O_RDONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!file || fchown(file.get(), target.guest().user.value_or(-1), -1) != 0)
    throw std::system_error(errno, std::generic_category(), "cannot prepare " + outcome_file.string());
  borrow_thread(target, {target.reachable_probe(directory), target.own_name_of(directory),
                         target.own_name_of(outcome_file)});

  // The thread may have to wait for another that is loading a large library.
  const uint64_t end_ns = monotonic_ns() + 20'000 * kMillisecond;
  std::array<char, 1024> outcome{};
  for (ProcFiles files = target.files(); pread(file.get(), outcome.data(), outcome.size() - 1, 0) <= 0;
       usleep(200)) {
    if (!files.status()) throw AttachError(target.pid(), "it has ended");
    if (monotonic_ns() > end_ns) {
      throw AttachError(target.pid(),
                        "it did not answer within 20 s; it may be out of descriptors, or unable to open " +
                            target.own_name_of(directory));
    }
  }
  if (outcome[0] == '\0') return;
  const std::string reason = outcome.data();
  throw AttachError(target.pid(), reason.starts_with("it") || reason.starts_with("another")
                                      ? reason
                                      : "it could not load the probe: " + reason);
}

/// Returns when it is time to detach, or when the collector has ended.
void wait_to_detach(const AttachOptions& options, CollectorProcess& collector) {
  sigset_t stopping;
  sigemptyset(&stopping);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT}) sigaddset(&stopping, signal);
  const base::Descriptor signals(signalfd(-1, &stopping, SFD_CLOEXEC));
  const uint64_t start_ns = monotonic_ns();
  while (collector.descriptor() >= 0) {
    const double left_ms =
        options.seconds.value_or(1e9) * 1e3 - static_cast<double>(monotonic_ns() - start_ns) / 1e6;
    std::array<pollfd, 3> sources{{{signals.get(), POLLIN},
                                   {options.is_invited ? STDIN_FILENO : -1, POLLIN},
                                   {collector.descriptor(), POLLIN}}};
    if (left_ms <= 0) return;
    poll(sources.data(), sources.size(), static_cast<int>(std::min(left_ms + 1, 60e3)));
    if (sources[0].revents != 0 || sources[1].revents != 0) return;
    collector.exchange();
  }
}

}  // namespace

RunResult attach(AttachOptions options) {
  Target target(options.pid);
  if (!options.is_invited) target.check_from_outside();
  options.recording.command = shown_command(target.files());
  capture::Run run_info = describe_run(options.recording);
  std::error_code error;
  run_info.directory = std::filesystem::read_symlink(target.files().path("cwd"), error);
  // An invited memtally has the process's environment as it is now, and /proc has it as it was at the start.
  const char* const* variables = options.is_invited ? environ : target.variables();
  run_info.rank = find_rank(variables);
  if (options.is_invited && options.recording.sample_bytes == 0)
    run_info.object_sample_bytes = wire::kFineObjectSampleBytes;

  const BlockedSignals blocked;
  JobSocket socket(options.recording.sample_bytes, target.guest());
  socket.page().object_sample_bytes = run_info.object_sample_bytes;
  const CollectorSetup setup{.options = options.recording,
                             .run = std::move(run_info),
                             .socket = socket,
                             .supervisor = getpid(),
                             .program = options.pid,
                             .is_attach = true,
                             .variables = variables,
                             .file_labels = options.is_invited ? hear_file_labels() : FileLabels()};
  // If anything below throws, the collector removes the capture, and the probe leaves.
  CollectorProcess collector(setup);
  if (options.is_invited) {
    say_to_host("");
    say_to_host(std::to_string(getpid()));
    say_to_host(std::filesystem::canonical(installed_probe()));
    say_to_host(socket.directory());
    say_to_host(collector.result().path);
    if (hear_from_host() != "started") throw AttachError(options.pid, "it did not start the probe");
  } else {
    start_probe_from_outside(target, socket.directory());
  }
  collector.send({SupervisorMessage::Kind::started});
  options.on_attached(collector.result().path);

  wait_to_detach(options, collector);
  collector.send({SupervisorMessage::Kind::interrupted});
  collector.wait();
  socket.close();
  RunResult result = collector.result();
  if (!collector.has_finished())
    capture::write_epilogue(result.path, {setup.run.start_unix_ns, result.stop_reason});
  if (options.is_invited && result.stop_reason.empty() && result.write_failure.empty())
    say_to_host("finished");
  return result;
}

}  // namespace memtally::collect
