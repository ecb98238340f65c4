#include "analysis/compare/diff.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>

#include "analysis/compare/process_metric.hpp"
#include "analysis/coverage.hpp"
#include "analysis/memory/buffers.hpp"
#include "analysis/memory/holders.hpp"
#include "analysis/memory/live.hpp"
#include "analysis/overview.hpp"
#include "analysis/stacks/owners.hpp"
#include "analysis/work/devices.hpp"
#include "analysis/work/operations.hpp"

namespace memtally::analysis {
namespace {

using Side = double Change::*;
using AddValue = std::function<void(const std::string& name, Unit unit, double value)>;

template <class T>
void keep_changed(std::vector<T>& changes) {
  // NaN, which a counter may be, would break the order.
  std::erase_if(changes, [](const T& change) { return !(std::abs(change.delta()) > 0); });
  std::ranges::stable_sort(changes, std::greater{}, [](const T& change) { return std::abs(change.delta()); });
}

/// Calls `list` for every process of both jobs, and sums what it adds by name and unit.
std::vector<Change> changed_by_name(const Job& old_job, const Job& new_job,
                                    void (*list)(const Process&, const AddValue&)) {
  std::map<std::pair<std::string, Unit>, Change> by_name;
  const auto gather = [&](const Job& job, Side side) {
    for (const Process& process : job.processes) {
      list(process, [&](const std::string& name, Unit unit, double value) {
        by_name.try_emplace({name, unit}, Change{name, unit}).first->second.*side += value;
      });
    }
  };
  gather(old_job, &Change::old_value);
  gather(new_job, &Change::new_value);
  std::vector<Change> changes;
  changes.reserve(by_name.size());
  for (auto& entry : by_name) changes.push_back(std::move(entry.second));
  keep_changed(changes);
  return changes;
}

void list_categories(const Process& process, const AddValue& add) {
  if (is_fork_before_exec(process) || !process.peak_snapshot) return;
  const capture::RssSnapshot snapshot = rss_at_peak(process);
  for (size_t part = 0; part < snapshot.parts.size(); ++part) {
    add(std::string(capture::kRssPartNames[part]), Unit::bytes, snapshot.parts[part]);
  }
}

void list_heaps(const Process& process, const AddValue& add) {
  for (const Heap& heap : process.named_heaps) add(heap.name, Unit::bytes, heap.totals.peak_bytes);
}

void list_holders(const Process& process, const AddValue& add) {
  if (process.looks.kept.empty()) return;
  const HolderTree tree(process.looks.kept[0]);
  for (const Holding& holding : tree.holdings())
    add(holding.title.empty() ? tree.label(holding.step) : holding.title, Unit::bytes, holding.bytes);
}

bool has_look(const Job& job) {
  return std::ranges::any_of(job.processes, [](const Process& each) { return !each.looks.kept.empty(); });
}

void list_buffers(const Process& process, const AddValue& add) {
  for (const capture::BufferGroup& group : process.buffers.at_peak) {
    if (group.is_view) continue;
    std::string name;
    for (const std::string& part : {group.name, type_text(group), group.operation, group.device}) {
      if (!part.empty()) name += (name.empty() ? "" : " ") + part;
    }
    add(name.empty() ? "[undescribed]" : name, Unit::bytes, group.bytes);
  }
}

void list_operations(const Process& process, const AddValue& add) {
  for (const capture::Operation& operation : process.operations) {
    add(operation_label(operation), Unit::nanoseconds, operation.self_time_ns);
    add(operation_label(operation), Unit::bytes, operation.allocated_bytes);
    add(operation_label(operation), Unit::count, operation.calls);
  }
}

void list_counters(const Process& process, const AddValue& add) {
  for (const capture::Counter& counter : process.counters) {
    add(fmt::format("{}/{}", counter.category, counter.name), Unit::count, counter.value);
  }
  for (const capture::Device& device : process.devices) {
    for (const auto& [name, value] : device.counters) {
      add(fmt::format("{}/{}", device.api, name), device_counter_unit(name), value);
    }
  }
}

/// Whether the job's resident memory was broken down, at least for the process that matters most.
bool has_rss_snapshot(const Job& job) {
  const Process* main = main_process(Selection(job));
  return main != nullptr && main->peak_snapshot;
}

/// A figure that either side did not record is left out.
std::vector<Change> changed_totals(const Selection& before, const Selection& after, bool recorded) {
  std::vector<Change> totals;
  const auto add = [&](std::string_view name, Unit unit, auto value_of) {
    totals.push_back({std::string(name), unit, static_cast<double>(value_of(before)),
                      static_cast<double>(value_of(after))});
  };
  const auto both_have = [&](Evidence evidence) {
    return after.is_of_host() && coverage(before, evidence).accuracy != Accuracy::not_recorded &&
           coverage(after, evidence).accuracy != Accuracy::not_recorded;
  };
  if (both_have(Evidence::rss))
    add("peak-rss", Unit::bytes,
        [](const Selection& side) { return highest(side, ProcessMetric::rss, {}).bytes; });
  if (both_have(Evidence::pss))
    add("peak-pss", Unit::bytes, [](const Selection& side) { return peak_pss_bytes(side.job); });
  if (!recorded) return totals;
  for (const StackMetricInfo& metric : metrics_of(after)) {
    if (!has_metric(before, metric.metric)) continue;
    if (metric.metric == StackMetric::resident &&
        !(has_rss_snapshot(before.job) && has_rss_snapshot(after.job)))
      continue;
    if (metric.metric >= StackMetric::device_peak && !both_have(Evidence::device)) continue;
    if (metric.metric >= StackMetric::device_time && (lacks_device_work(before) || lacks_device_work(after)))
      continue;
    add(metric.name, metric.unit,
        [&](const Selection& side) { return total_of(stack_values(side, metric.metric)); });
    totals.back().estimated = is_estimate(before, metric.metric) || is_estimate(after, metric.metric);
  }
  return totals;
}

std::vector<Change> changed_span_totals(const Selection& before, const Selection& after) {
  std::vector<Change> totals{
      {"peak"}, {"live-at-start"}, {"live-at-end"}, {"live"}, {"allocations", Unit::count}, {"allocated"}};
  bool is_peak_known = true;
  const auto gather = [&](const Selection& selection, Side side) {
    for (const Process* process : selection.processes) {
      const HeapSpan span = heap_span(selection.job, *process, selection.heap_of(*process));
      is_peak_known = is_peak_known && span.peak.is_sharp();
      const std::array values = {span.peak.at_least,      total_of(span.before), total_of(span.after),
                                 total_of(span.gained()), span.allocations,      span.allocated_bytes};
      for (size_t i = 0; i < values.size(); ++i) totals[i].*side += static_cast<double>(values[i]);
    }
  };
  gather(before, &Change::old_value);
  gather(after, &Change::new_value);
  for (Change& total : totals) total.estimated = before.is_sampled() || after.is_sampled();
  if (!is_peak_known) totals.erase(totals.begin());
  return totals;
}

/// The sites that show the same functions, by their lines.
using SameFunctions = std::map<std::vector<uint32_t>, StackChange>;

/// If each side has lines that the other lacks, the code was edited and lines mean nothing.
bool lines_moved(const SameFunctions& sites) {
  const auto lacks = [&](Side side) {
    return std::ranges::any_of(sites, [&](const auto& entry) { return entry.second.*side == 0; });
  };
  return lacks(&Change::old_value) && lacks(&Change::new_value);
}

StackChange merged(const SameFunctions& sites) {
  StackChange sum =
      std::ranges::max_element(sites, {}, [](const auto& entry) { return entry.second.new_value; })->second;
  sum.old_value = sum.new_value = 0;
  for (const auto& entry : sites) {
    sum.old_value += entry.second.old_value;
    sum.new_value += entry.second.new_value;
  }
  return sum;
}

}  // namespace

std::vector<StackChange> changed_stacks(const Stacks& old_stacks, std::span<const StackValue> old_values,
                                        const Stacks& new_stacks, std::span<const StackValue> new_values,
                                        size_t depth) {
  std::map<std::string, SameFunctions> by_names;
  const auto gather = [&](const Stacks& stacks, std::span<const StackValue> values, Side side) {
    for (Owner& owner : owners(stacks, {values}, depth)) {
      std::string names = owner.site.via;
      std::vector<uint32_t> lines;
      for (const Symbol* frame : owner.site.frames) {
        names += '\0' + frame->stable_name();
        lines.push_back(frame->line);
      }
      StackChange& change = by_names[names][lines];
      if (change.*side == 0) change.site = std::move(owner.site);
      change.*side += static_cast<double>(owner.values[0]);
    }
  };
  gather(old_stacks, old_values, &Change::old_value);
  gather(new_stacks, new_values, &Change::new_value);

  std::vector<StackChange> changes;
  for (const auto& [names, sites] : by_names) {
    if (lines_moved(sites)) {
      changes.push_back(merged(sites));
    } else {
      for (const auto& entry : sites) changes.push_back(entry.second);
    }
  }
  keep_changed(changes);
  for (StackChange& change : changes) change.name = change.site.head();
  return changes;
}

Diff diff(const Selection& before, const Selection& after, StackMetric metric, size_t depth) {
  const Job& old_job = before.job;
  const Job& new_job = after.job;
  Diff result{metric, before.is_sampled() || after.is_sampled()};
  for (const std::string& text : warnings(old_job)) result.warnings.push_back("old: " + text);
  for (const std::string& text : warnings(new_job)) result.warnings.push_back("new: " + text);
  result.recorded = is_recorded(old_job) && is_recorded(new_job);
  result.is_summed = before.processes.size() > 1 || after.processes.size() > 1;
  if (old_job.span && new_job.span) {
    result.spans = {"Old: " + span_text(*old_job.span), "New: " + span_text(*new_job.span)};
    if (result.recorded) result.totals = changed_span_totals(before, after);
  } else {
    result.totals = changed_totals(before, after, result.recorded);
  }
  if (!result.recorded) return result;
  result.stacks = changed_stacks(old_job.stacks, stack_values(before, metric), new_job.stacks,
                                 stack_values(after, metric), depth);
  for (StackChange& change : result.stacks) {
    change.unit = info(metric).unit;
    change.estimated = is_estimate(before, metric) || is_estimate(after, metric);
  }
  if (!after.is_of_host() || new_job.span) return result;
  if (has_rss_snapshot(old_job) && has_rss_snapshot(new_job))
    result.categories = changed_by_name(old_job, new_job, list_categories);
  // Format 1 has heaps for its devices alone, so the others would seem to have come or gone.
  if (old_job.files[0].format == new_job.files[0].format)
    result.heaps = changed_by_name(old_job, new_job, list_heaps);
  if (has_look(old_job) && has_look(new_job))
    result.holders = changed_by_name(old_job, new_job, list_holders);
  result.buffers = changed_by_name(old_job, new_job, list_buffers);
  result.operations = changed_by_name(old_job, new_job, list_operations);
  result.counters = changed_by_name(old_job, new_job, list_counters);
  std::erase_if(result.counters, [&](const Change& change) {
    return is_unobserved(old_job, change.name) || is_unobserved(new_job, change.name);
  });
  for (Change& change : result.categories)
    change.estimated = result.estimated && change.name.starts_with("heap_");
  for (Change& change : result.operations) change.estimated = result.estimated && change.unit == Unit::bytes;
  return result;
}

}  // namespace memtally::analysis
