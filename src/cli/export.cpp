// memtally export: a capture in another tool's format.
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <iostream>

#include "analysis/coverage.hpp"
#include "cli/inputs.hpp"
#include "cli/output.hpp"
#include "report/export/csv.hpp"
#include "report/export/folded.hpp"
#include "report/export/openmetrics.hpp"
#include "report/export/perfetto.hpp"
#include "report/export/pprof.hpp"
#include "report/export/torch_snapshot.hpp"
#include "report/printable.hpp"

namespace memtally::cli {
namespace {

struct Format {
  std::string_view name;
  /// The metric is the one that the user asked for, if any.
  void (*write)(std::ostream&, const analysis::Selection&, std::optional<analysis::StackMetric>);
  bool binary = false;       ///< It is not written to a terminal.
  bool needs_trace = false;  ///< It shows spans and large blocks, not a figure per stack.
  bool takes_span = false;   ///< With --from or --to, it writes nothing that is of the whole run.
};

constexpr std::array kFormats = {
    Format{.name = "folded", .write = report::write_folded, .takes_span = true},
    Format{.name = "pprof", .write = report::write_pprof, .binary = true, .takes_span = true},
    Format{.name = "perfetto",
           .write = report::write_perfetto,
           .binary = true,
           .needs_trace = true,
           .takes_span = true},
    Format{.name = "openmetrics", .write = report::write_openmetrics, .takes_span = true},
    Format{.name = "csv", .write = report::write_csv, .takes_span = true},
    Format{
        .name = "torch-snapshot", .write = report::write_torch_snapshot, .binary = true, .needs_trace = true},
};

Option format_option() {
  Option option{"--format", "FORMAT", "What to write", 'f'};
  for (const Format& format : kFormats) option.choices.emplace_back(format.name);
  return option;
}

int export_captures(const Arguments& arguments) {
  const auto* format = std::ranges::find(kFormats, arguments.text("--format").value_or(""), &Format::name);
  if (format == kFormats.end()) throw UsageError("--format is required; see memtally export --help");
  if (format->needs_trace && arguments.has("--metric")) {
    throw UsageError(fmt::format("{} has no figures per stack; leave out --metric", format->name));
  }
  const auto span = selected_span(arguments);
  if (span && !format->takes_span)
    throw UsageError(fmt::format("{} is for the whole run; leave out --from and --to", format->name));
  const auto path = arguments.text("--output");
  if (format->binary && path.value_or("-") == "-" && isatty(STDOUT_FILENO) != 0) {
    throw UsageError(
        fmt::format("{} is binary and would garble the terminal; name a file with -o", format->name));
  }
  const analysis::Job job =
      analysis::load_job(arguments.operands, {.trace = format->needs_trace, .span = span});
  const analysis::Selection selection = selected_processes(job, arguments);
  const auto metric = selected_metric(selection, arguments);
  write_output(path, [&](std::ostream& out) { format->write(out, selection, metric); });
  // Not every format has a place for these.
  if (job.span) std::cerr << "memtally: " + span_text(*job.span) + "\n";
  for (const std::string& warning : warnings(job)) {
    std::cerr << "memtally: warning: " + report::printable(warning) + "\n";
  }
  return 0;
}

const Registered kExport({
    .name = "export",
    .summary = "Write a capture in another tool's format",
    .position = 20,
    .operands = {captures_operand()},
    .options = with_span_options(
        {format_option(),
         metric_option("The figure per stack. By default peak; pprof and csv then hold all"),
         {"--output", "OUT", "Write to this file, not to standard output", 'o'},
         pid_option(),
         heap_option()}),
    .examples = {{"A flame graph of what was never freed",
                  "memtally export run.db --format folded --metric leaked | flamegraph.pl > leaked.svg"},
                 {"What was live after 90 seconds",
                  "memtally export run.db --format folded --metric live --to 90s"},
                 {"A profile for pprof", "memtally export run.db --format pprof -o run.pb.gz"},
                 {"A trace for ui.perfetto.dev", "memtally export run.db --format perfetto -o run.pftrace"},
                 {"Gauges for Prometheus", "memtally export run.db --format openmetrics -o run.prom"},
                 {"A table of sites for a spreadsheet", "memtally export run.db --format csv -o run.csv"},
                 {"A snapshot for pytorch.org/memory_viz",
                  "memtally export run.db --format torch-snapshot -o run.pickle"}},
    .run = export_captures,
});

}  // namespace
}  // namespace memtally::cli
