// The operands and options that the reading commands share.
#pragma once

#include "analysis/metric.hpp"
#include "cli/command.hpp"

namespace memtally::cli {

/// FILE...
Operand captures_operand();

/// --pid, and the processes that it selects: all of them if it was not given.
Option pid_option();
analysis::Selection selected_processes(const analysis::Job& job, const Arguments& arguments);

/// --metric, and the one that it names.
Option metric_option(std::string help);
std::optional<analysis::Metric> selected_metric(const Arguments& arguments);

}  // namespace memtally::cli
