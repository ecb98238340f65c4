// The answers for a person: about one screen, leading with what matters most. Its wording may change.
#pragma once

#include <optional>
#include <ostream>
#include <span>

#include "analysis/compare/budgets.hpp"
#include "analysis/compare/diff.hpp"
#include "report/text/terminal_writer.hpp"

namespace memtally::report {

struct TextOptions {
  Style style;
  std::optional<size_t> rows;  ///< For each table. By default a few, and none that is negligible.
  size_t depth = analysis::kUsualDepth;
};

void write_text(std::ostream& out, const analysis::Selection& selection,
                const analysis::Suppressions& suppressions, const TextOptions& options);

void write_diff_text(std::ostream& out, const analysis::Diff& diff, const TextOptions& options);

void write_verdicts(std::ostream& out, const analysis::Job& job, const analysis::Budgets& budgets,
                    std::span<const analysis::Verdict> verdicts, const TextOptions& options);

}  // namespace memtally::report
