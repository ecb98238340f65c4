// The text of `check`.
#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "analysis/coverage.hpp"
#include "analysis/endings.hpp"
#include "analysis/stacks/names.hpp"
#include "report/text/draw_table.hpp"
#include "report/text/text.hpp"

namespace memtally::report {
namespace {

using analysis::Verdict;

/// The figure, as well as it is known: "192 MiB", "at most 192 MiB", "not recorded".
std::string found_text(const Verdict& verdict, const std::string& size) {
  const analysis::Coverage& covered = verdict.coverage;
  const bool is_short = covered.accuracy >= analysis::Accuracy::lower_bound;
  if (is_short && covered.at_most_bytes && *covered.at_most_bytes <= verdict.limit_bytes)
    return "at most " + bytes_text(*covered.at_most_bytes);
  if (covered.accuracy == analysis::Accuracy::not_recorded) return "not recorded";
  const bool is_open = is_short && (verdict.broken() || verdict.unknown());
  return fmt::format("{}{}{}", is_open ? "at least " : "", verdict.estimated ? "an estimated " : "", size);
}

std::string verdict_line(const analysis::Job& job, const Verdict& verdict) {
  std::string found = bytes_text(verdict.found.bytes);
  std::string limit = bytes_text(verdict.limit_bytes);
  if (verdict.broken() && found == limit) {
    found = count_text(verdict.found.bytes, "byte");
    limit = count_text(verdict.limit_bytes, "byte");
  }
  std::string line = fmt::format("{} is {}", verdict.label, found_text(verdict, found));
  if (!verdict.baseline_bytes && !verdict.baseline_doubts.empty())
    return line + ", and the baseline has no such figure";
  line += fmt::format(", {} the limit of {}",
                      verdict.broken()    ? "over"
                      : verdict.unknown() ? "against"
                                          : "within",
                      limit);
  if (verdict.baseline_bytes) {
    line += fmt::format(" (the baseline has {}{})", verdict.baseline_doubts.empty() ? "" : "at least ",
                        bytes_text(*verdict.baseline_bytes));
  }
  if (verdict.broken() && job.processes.size() > 1 && verdict.found.process != nullptr)
    line += "; most in " + process_label(job, *verdict.found.process);
  return line;
}

void write_responsible(TerminalWriter& terminal, const Verdict& verdict, const Extent& extent) {
  std::string parts;
  for (const analysis::Change& part : verdict.parts) {
    parts += fmt::format(
        "{}{} {}", parts.empty() ? "" : ", ",
        marked((verdict.baseline_bytes ? "+" : "") + bytes_text(part.delta()), part.estimated), part.name);
  }
  if (!parts.empty()) terminal.note(parts);
  if (!verdict.note.empty()) terminal.note(verdict.note);
  draw_rows(terminal, responsible_table(verdict, extent));
}

/// Each doubt comes once, however many budgets it touches.
void write_doubts(TerminalWriter& terminal, const analysis::Job& job, const analysis::Budgets& budgets,
                  std::span<const Verdict> verdicts, const Extent& extent) {
  std::vector<std::string> sentences;
  std::set<std::string> said;
  const Process* helper = nullptr;
  const auto add = [&](const analysis::Job& of, const analysis::Gap& gap) {
    const std::string sentence = (&of == &job ? "" : "in the baseline, ") + gap_text(of, gap);
    if (said.insert(sentence).second) sentences.push_back(sentence);
    // Leaving out the program itself would be poor advice.
    if (helper == nullptr && gap.process != nullptr && gap.process->pid != of.processes_of(*gap.file)[0].pid)
      helper = gap.process;
  };
  for (const Verdict& verdict : verdicts) {
    for (const analysis::Gap& gap : verdict.doubts) add(job, gap);
    for (const analysis::Gap& gap : verdict.baseline_doubts) add(*budgets.baseline, gap);
  }
  if (sentences.empty()) return;
  terminal.heading("Cannot vouch for the whole job");
  write_some(terminal, "  • ", sentences, extent);
  if (helper == nullptr) return;
  terminal.paragraph("    → ",
                     "If a process does not matter to the budget, leave it out: --ignore-process " +
                         analysis::shell_word(analysis::program_name(*helper)),
                     Tone::good);
}

/// The warnings about endings that write_doubts() will not repeat.
std::vector<std::string> untold_endings(const analysis::Job& job, std::span<const Verdict> verdicts) {
  std::set<const Process*> told;
  for (const Verdict& verdict : verdicts) {
    for (const analysis::Gap& gap : verdict.doubts) {
      if (gap.process != nullptr && ended_early(job, *gap.process)) told.insert(gap.process);
    }
  }
  std::vector<std::string> sentences;
  for (const analysis::Gap& ending : bad_endings(job)) {
    if (!told.contains(ending.process)) sentences.push_back(gap_text(job, ending));
  }
  return sentences;
}

void write_ignored(TerminalWriter& terminal, const analysis::Job& job, const std::string& name) {
  const auto count = std::ranges::count_if(
      job.processes, [&](const Process& each) { return analysis::has_name(each, name); });
  terminal.paragraph("Left out: ",
                     fmt::format("{} named {}", count_text(count, "process", "processes"), name));
}

}  // namespace

void write_verdicts(std::ostream& out, const analysis::Job& job, const analysis::Budgets& budgets,
                    std::span<const analysis::Verdict> verdicts, const TextOptions& options) {
  TerminalWriter terminal(out, options.style);
  if (job.span) terminal.paragraph("", span_text(*job.span));
  if (const analysis::Job* baseline = budgets.baseline; baseline != nullptr && baseline->span)
    terminal.paragraph("Baseline: ", span_text(*baseline->span));
  write_some(terminal, "Warning: ", untold_endings(job, verdicts), options.extent);
  for (const std::string& warning : warnings(job)) terminal.paragraph("Warning: ", warning, Tone::caution);
  for (const std::string& name : budgets.ignored) write_ignored(terminal, job, name);
  for (const analysis::Verdict& verdict : verdicts) {
    const std::string line = verdict_line(job, verdict);
    if (verdict.broken()) {
      terminal.paragraph("FAILED  ", line, Tone::alarm);
      write_responsible(terminal, verdict, options.extent);
    } else if (verdict.unknown()) {
      terminal.paragraph("UNKNOWN ", line, Tone::caution);
    } else {
      terminal.paragraph("ok      ", line, Tone::good);
    }
  }
  write_doubts(terminal, job, budgets, verdicts, options.extent);
}

}  // namespace memtally::report
