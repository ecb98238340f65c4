// memtally report: the answers, for a person or a script.
#include "cli/inputs.hpp"
#include "cli/output.hpp"
#include "report/html/html.hpp"
#include "report/json/json.hpp"

namespace memtally::cli {
namespace {

constexpr size_t kJsonRows = 10;

int report_captures(const Arguments& arguments) {
  refuse_together(arguments, "--json", "--html");
  const report::TextOptions options = text_options(arguments);
  const analysis::Suppressions suppressions = selected_suppressions(arguments);
  const analysis::Job job = arguments.has("--html")
                                ? analysis::load_job(arguments.operands, load_options(arguments))
                                : load_for_sites(arguments.operands, arguments);
  const analysis::Selection selection = selected_processes(job, arguments);
  write_output(arguments.text("--html"), [&](std::ostream& out) {
    if (arguments.has("--html")) return report::write_html(out, selection, suppressions);
    if (arguments.has("--json"))
      return report::write_json(out, selection, suppressions, options.extent.rows.value_or(kJsonRows),
                                options.extent.depth);
    report::write_text(out, selection, suppressions, options);
  });
  return 0;
}

const Registered kReport({
    .name = "report",
    .summary = "Show who owns the memory, what grows and what leaks",
    .position = 10,
    .operands = {captures_operand()},
    .options = with_text_options({{"--json", "", "Write JSON, for scripts"},
                                  {"--html", "OUT",
                                   "Write a page with timelines and flame graphs, which works offline"},
                                  pid_option(),
                                  heap_option(),
                                  suppressions_option(),
                                  no_default_suppressions_option()}),
    .examples = {{"The answer on one screen", "memtally report run.db"},
                 {"More of it, for one worker", "memtally report run.db --pid 4711 --rows 20 --frames 8"},
                 {"One heap, such as a pool or a device", "memtally report run.db --heap cuda:0"},
                 {"A page for a browser", "memtally report run.db --html run.html"},
                 {"All ranks of a job, and the one that stands out", "memtally report rank-*.db"}},
    .run = report_captures,
});

}  // namespace
}  // namespace memtally::cli
