// memtally look: asks a running job who holds its memory now.
#include <fmt/core.h>

#include <chrono>
#include <system_error>
#include <thread>

#include "analysis/overview.hpp"
#include "cli/inputs.hpp"
#include "cli/output.hpp"
#include "collect/looks/job_looks.hpp"

namespace memtally::cli {
namespace {

const analysis::Process& process_to_look_at(const analysis::Job& job, const Arguments& arguments) {
  const analysis::CaptureFile& file = job.files[0];
  if (!file.being_written) {
    throw UsageError(fmt::format(
        "{} is no longer being recorded; memtally report shows the looks that it has", file.path));
  }
  if (file.run.look_directory.empty() && !job.processes.empty())
    throw UsageError(fmt::format(
        "{} is not being recorded with --holders; start the job with memtally run --holders", file.path));
  analysis::Selection running = selected_processes(job, arguments);
  std::erase_if(running.processes, [](const analysis::Process* each) {
    return each->ending != capture::Ending::running || !each->not_recorded.empty();
  });
  if (running.processes.empty())
    throw UsageError("no such process is running and recorded; memtally top shows those that are");
  return *analysis::main_process(running);
}

int look_at_job(const Arguments& arguments) {
  const report::TextOptions options = text_options(arguments);
  const analysis::Job before = analysis::load_job(arguments.operands, load_options(arguments));
  const analysis::Process& chosen = process_to_look_at(before, arguments);
  try {
    collect::request_look(before.files[0].run.look_directory, chosen.pid);
  } catch (const std::system_error& error) {
    throw UsageError(fmt::format("cannot reach the job ({}); ask as its user, on {}", error.what(),
                                 before.files[0].run.host));
  }
  for (;;) {
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
    const analysis::Job job = analysis::load_job(arguments.operands, load_options(arguments));
    if (job.files[0].run.start_unix_ns != before.files[0].run.start_unix_ns)
      throw UsageError(job.files[0].path + " has been replaced by another run");
    const analysis::Process& process = job.processes.at(static_cast<size_t>(chosen.id));
    for (const capture::Look& look : process.looks.kept) {
      // While a process runs, its end is the time of the last commit.
      if (!look.is_requested || look.time_ns <= chosen.end_ns) continue;
      write_output({}, [&](std::ostream& out) {
        report::write_look_text(out, {job, {&process}}, look, options);
      });
      return 0;
    }
    if (process.looks.failed_requests > chosen.looks.failed_requests)
      throw UsageError("the look was skipped: " + process.looks.failure);
    if (!job.files[0].being_written ||
        (process.ending != capture::Ending::running && !process.looks.is_under_way))
      throw UsageError("the process ended before it could be looked at");
  }
}

const Registered kLook({
    .name = "look",
    .summary = "Show which variables hold a running job's memory now",
    .position = 16,
    .operands = {{"FILE", "The capture of a job that runs under memtally run --holders"}},
    .options = with_text_options({{"--pid", "PID", "This process, not the largest that is running"}}),
    .examples = {{"From a second terminal, while memtally run --holders -o run.db goes on",
                  "memtally look run.db"},
                 {"One worker, with its lesser variables too", "memtally look run.db --pid 4711 --rows 20"}},
    .run = look_at_job,
});

}  // namespace
}  // namespace memtally::cli
