// memtally report: the answers, for a person or a script.
#include "cli/inputs.hpp"
#include "cli/output.hpp"
#include "report/json.hpp"
#include "report/summary.hpp"

namespace memtally::cli {
namespace {

int report_captures(const Arguments& arguments) {
  const analysis::Job job = analysis::load_job(arguments.operands);
  const analysis::Selection selection = selected_processes(job, arguments);
  write_output({}, [&](std::ostream& out) {
    if (arguments.has("--json")) return report::write_json(out, selection);
    for (const auto& recording : job.recordings)
      out << report::summary(recording.run, job.processes_of(recording), "");
  });
  return 0;
}

const Registered kReport({
    .name = "report",
    .summary = "Show who owns the memory, what grows and what leaks",
    .position = 10,
    .operands = {captures_operand()},
    .options = {{"--json", "", "Write JSON, for scripts"}, pid_option()},
    .examples = {{"The answer on one screen", "memtally report run.db"}},
    .run = report_captures,
});

}  // namespace
}  // namespace memtally::cli
