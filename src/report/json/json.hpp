// The answers for scripts. docs/reference/json.md lists the keys; each stays for good, with its meaning.
// The output is ASCII. Bytes that are not UTF-8 become U+FFFD.
#pragma once

#include <ostream>

#include "analysis/compare/diff.hpp"
#include "analysis/memory/suppressions.hpp"
#include "capture/sqlite/query.hpp"

namespace memtally::report {

/// `rows` limits the lists of sites, which would otherwise be as long as the capture, and `depth` their
/// frames.
void write_json(std::ostream& out, const analysis::Selection& selection,
                const analysis::Suppressions& suppressions, size_t rows,
                size_t depth = analysis::kUsualDepth);

/// For a job that has a span.
void write_span_json(std::ostream& out, const analysis::Selection& selection, size_t rows, size_t depth);

void write_diff_json(std::ostream& out, const analysis::Job& old_job, const analysis::Job& new_job,
                     const analysis::Diff& diff);

/// One row of a query as an object, on one line.
std::string row_json(std::span<const std::string> columns, std::span<const capture::SqlValue> values);

}  // namespace memtally::report
