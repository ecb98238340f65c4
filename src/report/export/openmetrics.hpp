// A job's figures as of its last commit, for Prometheus. docs/reference/exports.md lists the families.
//
// All are gauges without timestamps, so the text is valid both as OpenMetrics and in Prometheus's older
// format, which the Pushgateway and node_exporter's textfile collector read.
#pragma once

#include <ostream>

#include "analysis/stack_metric.hpp"

namespace memtally::report {

/// The leading sites are those of `peak`, unless another metric is asked for. Estimates bear the label
/// `estimated="true"`.
void write_openmetrics(std::ostream& out, const analysis::Selection& selection,
                       std::optional<analysis::StackMetric> asked);

}  // namespace memtally::report
