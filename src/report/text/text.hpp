// The answers for a person: about one screen, leading with what matters most. Its wording may change.
#pragma once

#include <ostream>
#include <span>

#include "analysis/compare/budgets.hpp"
#include "analysis/compare/diff.hpp"
#include "report/sections/sections.hpp"
#include "report/text/terminal_writer.hpp"

namespace memtally::report {

struct TextOptions {
  Style style;
  Extent extent;
};

void write_text(std::ostream& out, const analysis::Selection& selection,
                const analysis::Suppressions& suppressions, const TextOptions& options);

/// For a job that has a span.
void write_span_text(std::ostream& out, const analysis::Selection& selection, const TextOptions& options);

/// The first few of the `sentences`, each after `lead`.
void write_some(TerminalWriter& terminal, const std::string& lead, std::span<const std::string> sentences,
                const Extent& extent);

/// A look at the selection's one process.
void write_look_text(std::ostream& out, const analysis::Selection& one, const capture::Look& look,
                     const TextOptions& options);

void write_diff_text(std::ostream& out, const analysis::Diff& diff, const TextOptions& options);

void write_verdicts(std::ostream& out, const analysis::Job& job, const analysis::Budgets& budgets,
                    std::span<const analysis::Verdict> verdicts, const TextOptions& options);

}  // namespace memtally::report
