// The operands and options that the reading commands share.
#pragma once

#include "analysis/stack_metric.hpp"
#include "cli/command.hpp"
#include "report/text/text.hpp"

namespace memtally::cli {

/// FILE...
Operand captures_operand();

/// --heap, and the name of the heap that it chooses, as the job spells it. Empty if it was not given.
Option heap_option();
std::string selected_heap(const analysis::Job& job, const Arguments& arguments);

/// --pid, and the processes that it and --heap select: all of them if neither was given.
Option pid_option();
analysis::Selection selected_processes(const analysis::Job& job, const Arguments& arguments);

/// --metric, and the one that it names, which the selection's heap must have.
Option metric_option(std::string help);
std::optional<analysis::StackMetric> selected_metric(const analysis::Selection& selection,
                                                     const Arguments& arguments);

/// `options`, followed by --from and --to; and the span that they ask for, if any.
std::vector<Option> with_span_options(std::vector<Option> options);
std::optional<analysis::SpanRequest> selected_span(const Arguments& arguments);
/// Throws UsageError, which ends with `advice`, if the option was given together with a span.
void refuse_in_span(const Arguments& arguments, const std::string& option, std::string_view advice);

/// --suppressions and --no-default-suppressions, and what they ask for.
Option suppressions_option();
Option no_default_suppressions_option();
analysis::Suppressions selected_suppressions(const Arguments& arguments);

/// `options`, followed by --rows, --frames, --all-frames and --fold; and what those and the
/// terminal ask for.
std::vector<Option> with_text_options(std::vector<Option> options);
report::TextOptions text_options(const Arguments& arguments);
analysis::LoadOptions load_options(const Arguments& arguments);

/// Throws UsageError if both were given.
void refuse_together(const Arguments& arguments, const std::string& one, const std::string& other);

/// Loads captures for a text or JSON answer, which needs less of them than a flame graph does.
analysis::Job load_for_sites(std::span<const std::string> paths, const Arguments& arguments,
                             bool reads_sources = false);

}  // namespace memtally::cli
