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
  analysis::LoadOptions for_page = load_options(arguments);
  for_page.reads_sources = !arguments.has("--no-source");
  const analysis::Job job = arguments.has("--html")
                                ? analysis::load_job(arguments.operands, for_page)
                                : load_for_sites(arguments.operands, arguments, for_page.reads_sources);
  const analysis::Selection selection = selected_processes(job, arguments);
  write_output(arguments.text("--html"), [&](std::ostream& out) {
    if (arguments.has("--html")) return report::write_html(out, selection, suppressions);
    const size_t rows = options.extent.rows.value_or(kJsonRows);
    if (arguments.has("--json") && job.span)
      return report::write_span_json(out, selection, rows, options.extent.depth);
    if (arguments.has("--json"))
      return report::write_json(out, selection, suppressions, rows, options.extent.depth);
    if (job.span) return report::write_span_text(out, selection, options);
    report::write_text(out, selection, suppressions, options);
  });
  return 0;
}

const Registered kReport({
    .name = "report",
    .summary = "Show who owns the memory, what grows and what leaks",
    .position = 10,
    .operands = {captures_operand()},
    .options = with_text_options(with_span_options(
        {{"--json", "", "Write JSON, for scripts"},
         {"--html", "OUT", "Write a page with timelines and flame graphs, which works offline"},
         {"--no-source", "", "Show no lines of source code beside the sites"},
         pid_option(),
         heap_option(),
         suppressions_option(),
         no_default_suppressions_option()})),
    .examples = {{"The answer on one screen", "memtally report run.db"},
                 {"More of it, for one worker", "memtally report run.db --pid 4711 --rows 20 --frames 8"},
                 {"One heap, such as a pool or a device", "memtally report run.db --heap cuda:0"},
                 {"What was gained after the warm-up", "memtally report run.db --from step:10"},
                 {"A page for a browser", "memtally report run.db --html run.html"},
                 {"All ranks of a job, and the one that stands out", "memtally report rank-*.db"}},
    .run = report_captures,
});

}  // namespace
}  // namespace memtally::cli
