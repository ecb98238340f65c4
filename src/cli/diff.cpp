// memtally diff: what changed between two captures.
#include "cli/inputs.hpp"
#include "cli/output.hpp"
#include "report/html/html.hpp"
#include "report/json/json.hpp"

namespace memtally::cli {
namespace {

int diff_captures(const Arguments& arguments) {
  refuse_together(arguments, "--json", "--html");
  if (arguments.has("--json") && arguments.has("--rows")) {
    throw UsageError("--rows does not apply to diff --json, which lists every change; leave it out");
  }
  const report::TextOptions options = text_options(arguments);
  const analysis::Job old_job =
      analysis::load_job(std::span(arguments.operands).first(1), load_options(arguments));
  const analysis::Job new_job =
      analysis::load_job(std::span(arguments.operands).last(1), load_options(arguments));
  const analysis::Selection before = selected_processes(old_job, arguments);
  const analysis::Selection after = selected_processes(new_job, arguments);
  selected_metric(before, arguments);
  const analysis::StackMetric metric =
      selected_metric(after, arguments).value_or(analysis::StackMetric::peak);
  write_output(arguments.text("--html"), [&](std::ostream& out) {
    if (arguments.has("--html")) return report::write_diff_html(out, before, after, metric);
    const analysis::Diff changes = diff(before, after, metric, options.extent.depth);
    if (arguments.has("--json")) return report::write_diff_json(out, old_job, new_job, changes);
    report::write_diff_text(out, changes, options);
  });
  return 0;
}

const Registered kDiff({
    .name = "diff",
    .summary = "Show what changed between two captures, even of different builds",
    .position = 30,
    .operands = {{"OLD", "The capture to compare with"}, {"NEW", "The capture to judge"}},
    .options = with_text_options(
        with_span_options({metric_option("The figure by which stacks are compared, by default peak"),
                           heap_option(),
                           {"--json", "", "Write JSON, for scripts"},
                           {"--html", "OUT", "Write a page with a differential flame graph"}})),
    .examples = {{"Who holds more at the peak than before", "memtally diff before.db after.db"},
                 {"Who allocates more often", "memtally diff before.db after.db --metric allocations"},
                 {"The same as a flame graph", "memtally diff before.db after.db --html diff.html"}},
    .run = diff_captures,
});

}  // namespace
}  // namespace memtally::cli
