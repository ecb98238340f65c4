// memtally export: a capture in another tool's format.
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "cli/inputs.hpp"
#include "cli/output.hpp"
#include "report/folded.hpp"

// The formats below take their places as their headers arrive. Each has the signature of Format::write.
#if __has_include("report/pprof.hpp")
#include "report/pprof.hpp"
#endif
#if __has_include("report/perfetto.hpp")
#include "report/perfetto.hpp"
#endif
#if __has_include("report/openmetrics.hpp")
#include "report/openmetrics.hpp"
#endif
#if __has_include("report/csv.hpp")
#include "report/csv.hpp"
#endif

namespace memtally::cli {
namespace {

struct Format {
  std::string_view name;
  /// The metric is the one that the user asked for, if any.
  void (*write)(std::ostream&, const analysis::Selection&, std::optional<analysis::Metric>);
  bool binary = false;       ///< It is not written to a terminal.
  bool needs_trace = false;  ///< It shows spans or large blocks.
};

constexpr std::array kFormats = {
    Format{"folded", report::write_folded},
#if __has_include("report/pprof.hpp")
    Format{.name = "pprof", .write = report::write_pprof, .binary = true},
#endif
#if __has_include("report/perfetto.hpp")
    Format{.name = "perfetto", .write = report::write_perfetto, .binary = true, .needs_trace = true},
#endif
#if __has_include("report/openmetrics.hpp")
    Format{"openmetrics", report::write_openmetrics},
#endif
#if __has_include("report/csv.hpp")
    Format{"csv", report::write_csv},
#endif
};

Option format_option() {
  Option option{"--format", "FORMAT", "What to write", 'f'};
  for (const Format& format : kFormats) option.choices.emplace_back(format.name);
  return option;
}

int export_captures(const Arguments& arguments) {
  const auto* format = std::ranges::find(kFormats, arguments.text("--format").value_or(""), &Format::name);
  if (format == kFormats.end()) throw UsageError("--format is required; see memtally export --help");
  const auto path = arguments.text("--output");
  if (format->binary && !path && isatty(STDOUT_FILENO) != 0) {
    throw UsageError(
        fmt::format("{} is binary and would garble the terminal; name a file with -o", format->name));
  }
  const analysis::Job job = analysis::load_job(arguments.operands, {.trace = format->needs_trace});
  const analysis::Selection selection = selected_processes(job, arguments);
  write_output(path, [&](std::ostream& out) { format->write(out, selection, selected_metric(arguments)); });
  return 0;
}

const Registered kExport({
    .name = "export",
    .summary = "Write a capture in another tool's format",
    .position = 20,
    .operands = {captures_operand()},
    .options = {format_option(),
                metric_option("The figure per stack, by default peak"),
                {"--output", "OUT", "Write to this file, not to standard output", 'o'},
                pid_option()},
    .examples = {{"A flame graph of what was never freed",
                  "memtally export run.db --format folded --metric leaked | flamegraph.pl > leaked.svg"},
                 {"A profile for pprof", "memtally export run.db --format pprof -o run.pb.gz"},
                 {"A trace for ui.perfetto.dev", "memtally export run.db --format perfetto -o run.pftrace"}},
    .run = export_captures,
});

}  // namespace
}  // namespace memtally::cli
