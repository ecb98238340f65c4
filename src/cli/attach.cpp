// memtally attach
#include "collect/attach/attach.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdlib>
#include <iostream>
#include <limits>

#include "cli/command.hpp"
#include "cli/recording.hpp"
#include "cli/size.hpp"
#include "report/printable.hpp"

namespace memtally::cli {
namespace {

/// The Python module sets this for the memtally that is to record it.
constexpr const char* kInvitationVariable = "MEMTALLY_INVITED";

collect::AttachOptions attach_options(const Arguments& arguments) {
  const std::optional<uint64_t> pid = parse_count(arguments.operands[0]);
  if (!pid || *pid == 0 || *pid > std::numeric_limits<pid_t>::max())
    throw UsageError(
        fmt::format("'{}' is not a pid; pgrep finds one by a program's name", arguments.operands[0]));
  collect::AttachOptions options{.pid = static_cast<pid_t>(*pid),
                                 .seconds = arguments.seconds("--duration"),
                                 .is_invited = std::getenv(kInvitationVariable) != nullptr,
                                 .recording = recording_options(arguments)};
  if (options.seconds == 0)
    throw UsageError("--duration: give a time above 0, or leave it out to stop with Ctrl-C");
  if (arguments.has("--quiet")) return options;
  options.on_attached = [pid, seconds = options.seconds](const std::string& path) {
    const std::string until = seconds ? fmt::format("for {} s", *seconds) : "until Ctrl-C";
    std::cerr << report::printable(fmt::format("memtally: recording {} into {} {}", *pid, path, until)) +
                     "\n";
  };
  return options;
}

int attach_to_process(const Arguments& arguments) {
  const collect::AttachOptions options = attach_options(arguments);
  // The process that is recorded must not find memtally among its children.
  if (options.is_invited && fork() > 0) _exit(0);
  const collect::RunResult result = collect::attach(options);
  std::cerr << result.summary;
  if (!result.write_failure.empty()) throw std::runtime_error(result.write_failure);
  if (!result.stop_reason.empty())
    throw std::runtime_error("recording stopped early, as " + result.stop_reason);
  return 0;
}

const Registered kAttach({
    .name = "attach",
    .summary = "Record a process that is already running, for a while",
    .position = 5,
    .operands = {{"PID", "The process to record"}},
    .options =
        {
            {"--duration", "TIME", "How long to record (default until Ctrl-C, or until the process ends)"},
            {"--output", "FILE",
             "The capture; %p is the pid, %h the host, %r the rank (default memtally.%p.db)", 'o'},
            {"--force", "", "Replace the capture if it exists"},
            {"--sample", "BYTES", "Record one small heap block per BYTES allocated, and estimate the rest"},
            {"--quiet", "", "Print no summary", 'q'},
            {"--all-stacks", "", "Store every stack whole, however much memory and disk that takes"},
        },
    .examples =
        {
            {"Find what grows in a service", "memtally attach 4711 --duration 5min -o service.db"},
            {"Keep the overhead low on a busy one", "memtally attach 4711 --duration 1h --sample 512KiB"},
        },
    .run = attach_to_process,
});

}  // namespace
}  // namespace memtally::cli
