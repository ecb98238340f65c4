#include "analysis/compare/budgets.hpp"

#include <algorithm>
#include <functional>
#include <stdexcept>

#include "analysis/coverage.hpp"
#include "analysis/endings.hpp"
#include "analysis/memory/rss.hpp"
#include "analysis/overview.hpp"
#include "analysis/stacks/names.hpp"

namespace memtally::analysis {
namespace {

uint64_t limit_from(uint64_t baseline, ProcessMetric figure, double tolerance) {
  const double allowed = std::min(static_cast<double>(baseline) * tolerance, 0x1p62);
  const bool measured = figure == ProcessMetric::rss || figure == ProcessMetric::growth;
  return baseline + std::max(static_cast<uint64_t>(allowed), measured ? kMeasuringNoise : 0);
}

Selection without_ignored(const Job& job, const Budgets& budgets) {
  Selection selection(job);
  selection.heap = budgets.heap;
  std::erase_if(selection.processes, [&](const Process* process) {
    return std::ranges::any_of(budgets.ignored, [&](const auto& name) { return has_name(*process, name); });
  });
  if (selection.processes.empty() && !job.processes.empty()) {
    throw std::runtime_error("--ignore-process leaves no process to check; name only the helpers");
  }
  return selection;
}

/// The early ends, and the gaps in which the figure may have been above `limit_bytes`.
std::vector<Gap> doubts_about(const Selection& selection, const Coverage& covered, ProcessMetric figure,
                              uint64_t limit_bytes) {
  std::vector<Gap> doubts = early_ends(selection);
  for (const Gap& gap : covered.gaps) {
    if (gap.process != nullptr && !counts_for(*gap.process, figure)) continue;
    if (!gap.at_most_bytes || *gap.at_most_bytes > limit_bytes) doubts.push_back(gap);
  }
  return doubts;
}

/// Those that make a twentieth or more of the gain on `base`, which may be null.
std::vector<Change> gaining_parts(const Job& job, const Process* base, const Process& process) {
  if (base != nullptr && !base->peak_snapshot) return {};
  const capture::RssSnapshot before = base != nullptr ? rss_at_peak(*base) : capture::RssSnapshot();
  std::vector<Change> parts;
  double gain = 0;
  for (const RssRow& row : rss_rows(process)) {
    parts.push_back({row.label, Unit::bytes, static_cast<double>(before[row.part]),
                     static_cast<double>(row.bytes), job.is_sampled() && is_heap(row.part)});
    gain += std::max(parts.back().delta(), 0.0);
  }
  std::erase_if(parts, [&](const Change& part) { return part.delta() <= gain / 20; });
  std::ranges::stable_sort(parts, std::greater{}, &Change::delta);
  return parts;
}

/// `base` is the baseline's figure. It is empty if there is no baseline.
void name_responsible(Verdict& verdict, const Job& job, ProcessMetric figure, const Highest& base,
                      const Budgets& budgets, size_t depth) {
  if (!verdict.broken() || verdict.found.process == nullptr) return;
  if (figure == ProcessMetric::rss) verdict.parts = gaining_parts(job, base.process, *verdict.found.process);
  const Job& old_job = base.process != nullptr ? *budgets.baseline : job;
  verdict.responsible =
      changed_stacks(old_job.stacks, figure_stacks(old_job, base, figure, budgets.suppressions), job.stacks,
                     figure_stacks(job, verdict.found, figure, budgets.suppressions), depth);
  std::erase_if(verdict.responsible, [](const StackChange& change) { return change.delta() < 0; });
  for (StackChange& change : verdict.responsible)
    change.estimated = verdict.estimated || (figure == ProcessMetric::rss && job.is_sampled());
}

/// A verdict that has its figure and no limit yet.
Verdict measure(const Selection& selection, const ProcessMetricInfo& figure,
                const Suppressions& suppressions) {
  const Highest found = highest(selection, figure.figure, suppressions);
  const bool is_named = found.heap != nullptr && !found.heap->is_host();
  const std::string where =
      !is_named ? "" : " in the heap " + (selection.heap.empty() ? found.heap->name : selection.heap);
  return {
      .label = std::string(figure.label) + where,
      .found = found,
      .estimated = !is_named && is_estimate(selection, figure),
      .coverage = coverage(selection, found.heap != nullptr ? heap_evidence(selection) : figure.evidence)};
}

/// For a verdict about the growth of a named heap.
Verdict needing_history(Verdict verdict, const Job& job) {
  for (const CaptureFile& file : job.files) {
    if (file.format != 1) continue;
    verdict.coverage.gaps.push_back(
        {&file, nullptr, "is of format 1, which has the growth of the host's heap alone"});
    if (verdict.found.bytes == 0) verdict.coverage.accuracy = Accuracy::not_recorded;
  }
  return verdict;
}

Verdict against_limit(Verdict verdict, const Selection& selection, ProcessMetric figure,
                      uint64_t limit_bytes) {
  verdict.limit_bytes = limit_bytes;
  if (!verdict.broken()) verdict.doubts = doubts_about(selection, verdict.coverage, figure, limit_bytes);
  return verdict;
}

Verdict against_baseline(Verdict verdict, const Selection& selection, ProcessMetric figure,
                         const Verdict& base, const Selection& baseline, double tolerance) {
  verdict.limit_bytes = limit_from(base.found.bytes, figure, tolerance);
  const bool has_base = base.coverage.accuracy != Accuracy::not_recorded;
  if (has_base) verdict.baseline_bytes = base.found.bytes;
  if (!has_base || verdict.broken()) {
    // A baseline that missed something can pass a job, but cannot fail one. What has a bound was seen nearly
    // whole, so it counts as it stands.
    verdict.baseline_doubts = doubts_about(baseline, base.coverage, figure, has_base ? UINT64_MAX : 0);
  } else {
    // Like is compared with like: the most that the job can have had with the most that the baseline can.
    const uint64_t most =
        limit_from(base.coverage.at_most_bytes.value_or(base.found.bytes), figure, tolerance);
    verdict.doubts = doubts_about(selection, verdict.coverage, figure, most);
  }
  return verdict;
}

}  // namespace

bool has_name(const Process& process, std::string_view name) {
  return program_name(process) == name || (!name.empty() && base_name(process.executable) == name);
}

std::vector<Verdict> check_budgets(const Job& job, const Budgets& budgets, size_t depth) {
  const Selection checked = without_ignored(job, budgets);
  std::vector<Verdict> verdicts;
  const auto add = [&](Verdict verdict, ProcessMetric figure, const Highest& base = {}) {
    name_responsible(verdict, job, figure, base, budgets, depth);
    verdicts.push_back(std::move(verdict));
  };
  for (const auto& [figure, limit] : budgets.limits) {
    Verdict found = measure(checked, info(figure), budgets.suppressions);
    if (figure == ProcessMetric::growth && !checked.is_of_host()) found = needing_history(found, job);
    add(against_limit(found, checked, figure, limit), figure);
  }
  if (budgets.pss_limit) {
    const Verdict together{.label = "peak PSS",
                           .found = {peak_pss_bytes(job), main_process(Selection(job))},
                           .coverage = coverage(checked, Evidence::pss)};
    add(against_limit(together, checked, ProcessMetric::rss, *budgets.pss_limit), ProcessMetric::rss);
  }
  if (budgets.baseline == nullptr) return verdicts;

  const Selection baseline = without_ignored(*budgets.baseline, budgets);
  for (const ProcessMetricInfo& each : kProcessMetrics) {
    if (!checked.is_of_host() && !is_of_any_heap(each.metric)) continue;
    Verdict base = measure(baseline, each, budgets.suppressions);
    Verdict found = measure(checked, each, budgets.suppressions);
    if (each.figure == ProcessMetric::growth && found.found.heap != nullptr && !found.found.heap->is_host()) {
      base = needing_history(base, *budgets.baseline);
      found = needing_history(found, job);
    }
    if (each.figure == ProcessMetric::device_peak && base.found.bytes == 0 && found.found.bytes == 0)
      continue;
    add(against_baseline(found, checked, each.figure, base, baseline, budgets.tolerance), each.figure,
        base.found);
  }
  return verdicts;
}

}  // namespace memtally::analysis
