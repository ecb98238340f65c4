#include "cli/inputs.hpp"

#include <fmt/core.h>

namespace memtally::cli {

Operand captures_operand() {
  return {"FILE", "A capture. Several are the ranks of one job", Operand::Count::many};
}

Option pid_option() { return {"--pid", "PID", "Only this process"}; }

analysis::Selection selected_processes(const analysis::Job& job, const Arguments& arguments) {
  analysis::Selection selection(job);
  if (const auto pid = arguments.count("--pid")) {
    std::erase_if(selection.processes, [&](const analysis::Process* process) {
      return static_cast<uint64_t>(process->pid) != *pid;
    });
    if (selection.processes.empty()) {
      throw UsageError(fmt::format("no process has pid {}; memtally report --rows 1000 lists them", *pid));
    }
  }
  return selection;
}

Option metric_option(std::string help) {
  Option option{"--metric", "METRIC", std::move(help), 'm'};
  for (const auto& metric : analysis::kMetrics) option.choices.emplace_back(metric.name);
  return option;
}

std::optional<analysis::Metric> selected_metric(const Arguments& arguments) {
  for (const auto& metric : analysis::kMetrics) {
    if (arguments.text("--metric") == metric.name) return metric.metric;
  }
  return {};
}

}  // namespace memtally::cli
