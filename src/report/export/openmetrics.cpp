#include "report/export/openmetrics.hpp"

#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include <cmath>
#include <map>

#include "analysis/coverage.hpp"
#include "analysis/endings.hpp"
#include "analysis/memory/rss.hpp"
#include "analysis/overview.hpp"
#include "analysis/stacks/owners.hpp"
#include "analysis/work/devices.hpp"
#include "analysis/work/operations.hpp"
#include "report/printable.hpp"

namespace memtally::report {
namespace openmetrics {
namespace {

using analysis::Job;
using analysis::Process;
using analysis::StackMetric;
using analysis::Unit;

// Each series costs a server memory for as long as it keeps it.
constexpr size_t kMaxSites = 10;
constexpr size_t kMaxOperations = 20;

class Labels {
 public:
  /// An empty value means the same as no label.
  Labels with(std::string_view name, std::string_view value) const {
    Labels more = *this;
    if (value.empty()) return more;
    more.text_ += fmt::format("{}{}=\"{}\"", text_.empty() ? "" : ",", name,
                              absl::StrReplaceAll(printable(value), {{"\\", "\\\\"}, {"\"", "\\\""}}));
    return more;
  }
  Labels estimated(bool is_estimate) const { return with("estimated", is_estimate ? "true" : ""); }
  std::string text() const { return text_.empty() ? "" : "{" + text_ + "}"; }

 private:
  std::string text_;
};

/// Gathers series by family, as the format requires. Those whose labels read the same are summed.
class Exposition {
 public:
  void add(std::string_view name, Unit unit, std::string_view help, const Labels& labels, double value) {
    constexpr std::array<std::string_view, 3> kUnits = {"", "bytes", "seconds"};
    const std::string_view suffix = kUnits[static_cast<size_t>(unit)];
    const std::string full_name = fmt::format("memtally_{}{}{}", name, suffix.empty() ? "" : "_", suffix);
    Family& family = families_.try_emplace(full_name, Family{suffix, std::string(help)}).first->second;
    family.series[labels.text()] += unit == Unit::nanoseconds ? value / 1e9 : value;
  }

  void write(std::ostream& out) const {
    for (const auto& [name, family] : families_) {
      out << fmt::format("# TYPE {} gauge\n", name);
      if (!family.unit.empty()) out << fmt::format("# UNIT {} {}\n", name, family.unit);
      out << fmt::format("# HELP {} {}.\n", name, family.help);
      for (const auto& [labels, value] : family.series) {
        out << fmt::format("{}{} {}\n", name, labels, value_text(value));
      }
    }
    out << "# EOF\n";
  }

 private:
  struct Family {
    std::string_view unit;
    std::string help;
    std::map<std::string, double> series;
  };

  static std::string value_text(double value) {
    if (std::isfinite(value)) return fmt::format("{}", value);
    return std::isnan(value) ? "NaN" : value > 0 ? "+Inf" : "-Inf";
  }

  std::map<std::string, Family> families_;
};

std::string family_of(StackMetric metric) {
  return absl::StrReplaceAll(std::string(info(metric).name), {{"-", "_"}});
}

Labels run_labels(const Job& job, const Process& process) {
  const capture::Run& run = job.file_of(process).run;
  const std::optional<int> rank = process.rank ? process.rank : run.rank;
  return Labels()
      .with("host", run.host)
      .with("rank", rank ? std::to_string(*rank) : "")
      .with("program", analysis::program_name(process));
}

/// Labelled like its first process, so that the files of several jobs can lie side by side.
void add_job(Exposition& all, const Job& job) {
  Labels labels;
  if (!job.processes.empty()) {
    labels = run_labels(job, job.processes[0]).with("pid", std::to_string(job.processes[0].pid));
  }
  all.add("complete", Unit::count, "0 if events were lost or a recording has not finished", labels,
          is_complete(job));
  for (size_t index = 0; index < analysis::kEvidenceNames.size(); ++index) {
    const analysis::Coverage covered =
        coverage(analysis::Selection(job), static_cast<analysis::Evidence>(index));
    all.add("covered", Unit::count, "0 if these figures are lower bounds, or were not recorded",
            labels.with("figures", analysis::kEvidenceNames[index]),
            covered.accuracy <= analysis::Accuracy::estimated);
  }
  if (peak_pss_bytes(job) == 0 || job.span) return;
  all.add("peak_pss", Unit::bytes, "All processes at once, shared pages counted once", labels,
          peak_pss_bytes(job));
}

void add_memory(Exposition& all, const Job& job, const Process& process, const Labels& labels) {
  all.add("running", Unit::count,
          "1 if the process had not ended at the last commit, and is still being recorded", labels,
          is_running(job, process));
  all.add("duration", Unit::nanoseconds, "How long the process has run", labels,
          analysis::lifetime_ns(process));
  if (process.peak_rss_bytes > 0) {
    all.add("peak_rss", Unit::bytes, "The kernel's high-water mark of resident memory", labels,
            process.peak_rss_bytes);
  }
  if (process.peak_rss_bytes > 0 && is_running(job, process) && !process.timeline.empty()) {
    all.add("rss", Unit::bytes, "Resident memory at the last commit", labels,
            process.timeline.back().rss_bytes);
  }
  all.add("recorded", Unit::count, "0 if the process has nothing but RSS", labels,
          process.not_recorded.empty());
  if (!process.not_recorded.empty()) return;

  const capture::RssSnapshot snapshot = analysis::rss_at_peak(process);
  for (size_t part = 0; process.peak_snapshot && part < snapshot.parts.size(); ++part) {
    const bool is_heap = analysis::is_heap(static_cast<capture::RssPart>(part));
    all.add("rss_part", Unit::bytes, "Resident memory by owner, in the snapshot nearest the peak",
            labels.with("part", capture::kRssPartNames[part]).estimated(is_heap && job.is_sampled()),
            snapshot.parts[part]);
  }
}

/// Of the selection's heap.
void add_totals(Exposition& all, const analysis::Selection& one, const Labels& labels) {
  const Process& process = *one.processes[0];
  for (const analysis::StackMetricInfo& metric : metrics_of(one)) {
    if (metric.metric >= StackMetric::device_peak && process.devices.empty()) continue;
    if (metric.metric >= StackMetric::device_time && !analysis::has_device_work(process)) continue;
    if (metric.metric == StackMetric::resident && !process.peak_snapshot) continue;
    all.add(family_of(metric.metric), metric.unit, metric.description,
            labels.estimated(is_estimate(one, metric.metric)),
            analysis::total_of(stack_values(one, metric.metric)));
  }
}

/// They have families of their own, so that a sum over the host's families does not count them twice.
void add_named_heaps(Exposition& all, const analysis::Selection& one, const Labels& labels) {
  const Process& process = *one.processes[0];
  for (const capture::Heap& heap : process.named_heaps) {
    const analysis::Selection named = one.only(process, heap);
    for (const StackMetric metric : {StackMetric::peak, StackMetric::leaked, StackMetric::growth}) {
      if (!has_metric(named, metric)) continue;
      all.add("heap_" + family_of(metric), Unit::bytes, info(metric).description,
              labels.with("heap", heap.name), analysis::total_of(stack_values(named, metric)));
    }
  }
}

void add_sites(Exposition& all, const analysis::Selection& one, StackMetric metric, const Labels& labels) {
  const auto sites = owners(one, metric, 1);
  const std::string family = "site_" + family_of(metric);
  const std::string help = fmt::format("{}, by site", info(metric).description);
  for (size_t i = 0; i < sites.size(); ++i) {
    const Labels site = i < kMaxSites
                            ? labels.with("site", sites[i].site.head()).with("via", sites[i].site.via)
                            : labels.with("site", "[other]");
    all.add(family, info(metric).unit, help, site.estimated(is_estimate(one, metric)), sites[i].values[0]);
  }
}

void add_operations(Exposition& all, const analysis::Selection& one, const Labels& labels) {
  for (const analysis::OperationRow& row : leading_operations(operation_rows(one), kMaxOperations)) {
    const Labels operation = labels.with("operation", row.name).with("phase", row.is_phase ? "true" : "");
    all.add("operation_calls", Unit::count, "Calls of an operation", operation, row.calls);
    all.add("operation_self", Unit::nanoseconds, "Time in an operation, without those inside it", operation,
            row.self_time_ns);
    all.add("operation_allocated", Unit::bytes, "Bytes that an operation asked for",
            operation.estimated(one.job.is_sampled()), row.allocated_bytes);
  }
}

void add_counters(Exposition& all, const Process& process, const Labels& labels) {
  if (process.step_count > 0)
    all.add("steps", Unit::count, "Steps that were marked", labels, process.step_count);
  for (size_t index = 0; index < process.devices.size(); ++index) {
    const capture::Device& device = process.devices[index];
    const Labels on_device =
        labels.with("device", device.name).with("api", device.api).with("index", std::to_string(index));
    for (const auto& [name, value] : device.counters) {
      all.add("device_statistic", analysis::device_counter_unit(name), "A device's counter",
              on_device.with("name", name), value);
    }
  }
  for (const capture::Counter& counter : process.counters) {
    all.add("program_value", Unit::count,
            "One of the program's counters: a delta's total, else the last value",
            labels.with("category", counter.category)
                .with("name", counter.name)
                .with("units", counter.units)
                .with("core", counter.core ? std::to_string(*counter.core) : ""),
            counter.value);
  }
}

}  // namespace
}  // namespace openmetrics

void write_openmetrics(std::ostream& out, const analysis::Selection& selection,
                       std::optional<analysis::StackMetric> asked) {
  const analysis::Job& job = selection.job;
  openmetrics::Exposition all;
  add_job(all, job);
  for (const analysis::Process* process : selection.processes) {
    // A pid is not enough: exec keeps it, and containers repeat it.
    const auto labels = openmetrics::run_labels(job, *process)
                            .with("pid", std::to_string(process->pid))
                            .with("process", std::to_string(static_cast<uint32_t>(process->id)));
    const analysis::Selection one = selection.only(*process);
    const auto of_heap = labels.with("heap", one.is_of_host() ? "" : one.heap);
    if (process->not_recorded.empty()) add_totals(all, one, of_heap);
    add_sites(all, one, asked.value_or(analysis::StackMetric::peak), of_heap);
    if (job.span) continue;
    add_memory(all, job, *process, labels);
    add_named_heaps(all, one, labels);
    add_operations(all, one, labels);
    add_counters(all, *process, labels);
  }
  all.write(out);
}

}  // namespace memtally::report
