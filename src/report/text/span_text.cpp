// The text of `report` with --from or --to.
#include <fmt/core.h>

#include "analysis/coverage.hpp"
#include "analysis/stacks/names.hpp"
#include "report/sections/span.hpp"
#include "report/text/draw_table.hpp"
#include "report/text/text.hpp"

namespace memtally::report {
namespace {

std::string span_figures_text(const Subject& subject, const analysis::HeapSpan& span) {
  const analysis::SpanPeak rss = rss_in_span(subject.job(), subject.process);
  std::string text = rss.at_most > 0 ? "polled RSS reached " + rss.text() + " · " : "";
  if (!subject.heap().is_host()) text = "heap " + subject.heap().name + " · ";
  if (!subject.process.not_recorded.empty()) return text + "allocations not recorded";
  const auto size = [&](uint64_t bytes) { return subject.estimate(bytes_text(bytes)); };
  text += "peak requested " + subject.estimate(span.peak.text());
  if (subject.job().span->from)
    text += fmt::format(" · live {} → {}", size(analysis::total_of(span.before)),
                        size(analysis::total_of(span.after)));
  return fmt::format("{} · {} for {}", text, subject.estimate(count_text(span.allocations, "allocation")),
                     size(span.allocated_bytes));
}

}  // namespace

void write_span_text(std::ostream& out, const Selection& selection, const TextOptions& options) {
  const Job& job = selection.job;
  TerminalWriter terminal(out, options.style);
  const Process* main = main_process_in_span(selection);
  terminal.line(analysis::command_line(main == nullptr        ? job.files[0].run.command
                                       : selection.is_whole() ? job.file_of(*main).run.command
                                                              : main->command),
                Tone::strong);
  terminal.paragraph("", span_text(*job.span));
  write_some(terminal, "Warning: ", warnings(job), options.extent);
  if (main == nullptr) return terminal.line("No process was running then.");

  const analysis::Suppressions none;
  const Subject subject{selection, *main, none, options.extent};
  const analysis::HeapSpan span = heap_span(job, *main, subject.heap());
  const Table processes = span_processes_table(selection, options.extent);
  if (!processes.title.empty())
    terminal.paragraph("",
                       fmt::format("Details are for {}; --pid shows another.", process_label(job, *main)));
  terminal.paragraph("", span_figures_text(subject, span));
  if (selection.is_sampled()) terminal.paragraph("", "Blocks were sampled: figures marked ~ are estimates.");
  if (!main->not_recorded.empty()) return;
  if (const std::string text = teardown_text(subject, span); !text.empty())
    terminal.paragraph("Note: ", text, Tone::caution);

  for (const Table& table :
       {gained_table(subject, span), given_back_table(subject, span), live_table(subject, span),
        selection.is_of_host() ? span_heaps_table(subject) : Table(), processes}) {
    draw_section(terminal, table);
  }
  terminal.gap();
  terminal.line(
      "Findings, growth, tensors and the parts of RSS are for the whole run: leave out --from and --to.",
      Tone::faint);
}

}  // namespace memtally::report
