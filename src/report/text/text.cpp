#include "report/text/text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "analysis/coverage.hpp"
#include "analysis/endings.hpp"
#include "analysis/findings/findings.hpp"
#include "analysis/overview.hpp"
#include "analysis/stacks/names.hpp"
#include "report/text/text_sections.hpp"

namespace memtally::report {
namespace text {
namespace {

void write_title(const Context& context) {
  const analysis::Job& job = context.job;
  const Process& main = context.main;
  const capture::Run& run = job.file_of(main).run;
  const bool of_job = context.selection.is_whole();
  context.terminal.line(analysis::command_line(of_job && !run.command.empty() ? run.command : main.command),
                        Tone::strong);

  if (const size_t count = analysis::pid_count(job.processes); of_job && count > 1) {
    const bool has_ranks = job.files.size() > 1;
    const auto together = peak_pss_text(job);
    context.terminal.paragraph(
        "",
        fmt::format(
            "{}{}{}. Details are for {}; --pid shows another.", count_text(count, "process", "processes"),
            has_ranks ? " in " + count_text(job.files.size(), "capture") : "",
            together ? fmt::format(", with a peak of {} together{}", *together, has_ranks ? " on a host" : "")
                     : "",
            process_label(job, main)));
  }
  std::string figures = "peak RSS " + analysis::peak_rss_text(run, main);
  if (main.not_recorded.empty()) {
    figures +=
        fmt::format(" · peak requested {}{}",
                    analysis::accuracy(run, main, analysis::Evidence::heap) == analysis::Accuracy::lower_bound
                        ? "at least "
                        : "",
                    context.estimate(bytes_text(main.totals.peak_bytes)));
  } else {
    figures += " · allocations not recorded";
  }
  if (main.step_count > 0) figures += " · " + count_text(main.step_count, "step");
  context.terminal.paragraph(
      "", fmt::format("{} · {} after {}", figures, ending_text(job, main), context.time_text(main.end_ns)));
  if (job.is_sampled()) {
    context.terminal.paragraph("", "Recorded with --sample: figures marked ~ are estimates.");
  }
}

void write_warnings(const Context& context) {
  const std::vector<std::string> all = warnings(context.job);
  const size_t shown = std::min(all.size(), std::max(context.rows(kManyRows), kManyRows));
  for (size_t i = 0; i < shown; ++i) context.terminal.paragraph("Warning: ", all[i], Tone::caution);
  if (shown < all.size()) {
    context.terminal.paragraph("Warning: ", fmt::format("{} more; --rows shows them", all.size() - shown),
                               Tone::caution);
  }
}

void write_findings(TerminalWriter& terminal, const std::vector<analysis::Finding>& findings, bool urgent) {
  bool opened = false;
  for (const analysis::Finding& finding : findings) {
    if (finding.urgent != urgent) continue;
    if (!std::exchange(opened, true)) {
      const char* alarm = finding.id == "cut-off" ? "Cut off" : "Out of memory";
      terminal.heading(urgent ? alarm : "Findings", "", urgent ? Tone::alarm : Tone::strong);
    }
    terminal.paragraph("  • ", finding.evidence, urgent ? Tone::alarm : Tone::caution);
    terminal.paragraph("    → ", finding.remedy, Tone::good);
  }
}

}  // namespace
}  // namespace text

void write_text(std::ostream& out, const analysis::Selection& selection,
                const analysis::Suppressions& suppressions, const TextOptions& options) {
  const analysis::Job& job = selection.job;
  TerminalWriter terminal(out, options.style);
  const analysis::Ranks ranks = selection.is_whole() ? compare_ranks(job, suppressions) : analysis::Ranks();
  const auto all_findings = findings(selection, ranks, suppressions);

  // The process that ran out of memory, or the rank that stands out, matters more than the largest.
  const analysis::Process* main = analysis::main_process(selection.processes);
  if (!all_findings.empty() && (all_findings[0].urgent || ranks.standout) &&
      all_findings[0].process != nullptr) {
    main = all_findings[0].process;
  }
  if (main == nullptr) {
    terminal.line("No process was recorded.");
    for (const std::string& warning : warnings(job)) terminal.paragraph("Warning: ", warning, Tone::caution);
    return;
  }

  const text::Context context{terminal, selection, job, *main, suppressions, options};
  text::write_title(context);
  text::write_warnings(context);
  text::write_findings(terminal, all_findings, true);
  text::write_ranks(context, ranks);
  text::write_rss(context);
  text::write_findings(terminal, all_findings, false);
  text::write_owners(context);
  text::write_buffers(context);
  text::write_growth(context, std::ranges::count(all_findings, "growth", &analysis::Finding::id) > 0);
  text::write_leaks(context);
  text::write_churn(context);
  text::write_operations(context);
  text::write_devices(context);
  text::write_counters(context);
  text::write_processes(context);
  if (!context.wants_more()) {
    terminal.gap();
    terminal.line("More: --rows N, --frames N, --all-frames, --html FILE", Tone::faint);
  }
}

}  // namespace memtally::report
