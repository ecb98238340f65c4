#include "analysis/compare/budgets.hpp"

#include <algorithm>
#include <functional>
#include <set>
#include <stdexcept>

#include "analysis/coverage.hpp"
#include "analysis/endings.hpp"
#include "analysis/memory/leaks.hpp"
#include "analysis/memory/live.hpp"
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
  return inside_span(selection);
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
  if (figure == ProcessMetric::rss && !job.span)
    verdict.parts = gaining_parts(job, base.process, *verdict.found.process);
  const Job& old_job = base.process != nullptr ? *budgets.baseline : job;
  verdict.responsible =
      changed_stacks(old_job.stacks, figure_stacks(old_job, base, figure, budgets.suppressions), job.stacks,
                     figure_stacks(job, verdict.found, figure, budgets.suppressions), depth);
  if (job.span && figure != ProcessMetric::leaked && figure != ProcessMetric::rss) {
    const uint64_t bytes = total_of(figure_stacks(job, verdict.found, figure, budgets.suppressions));
    if (bytes != verdict.found.bytes)
      verdict.note = "The stacks of that moment were not kept. These held the " + bytes_text(bytes) +
                     " of the fullest checkpoint.";
  }
  if (job.span && !job.span->to && !job.span->is_in_steps && figure == ProcessMetric::leaked &&
      has_ended(*verdict.found.process))
    verdict.note = "The span includes the program's exit. An earlier --to leaves that out.";
  std::erase_if(verdict.responsible, [](const StackChange& change) { return change.delta() < 0; });
  for (StackChange& change : verdict.responsible)
    change.estimated = verdict.estimated || (figure == ProcessMetric::rss && job.is_sampled());
}

/// Gives a verdict its name in a span, and the doubt that the ends of the span leave.
void fit_to_span(Verdict& verdict, const Job& job, const ProcessMetricInfo& figure,
                 const std::string& where) {
  const std::string_view live = job.span->from ? "memory gained" : "live memory";
  verdict.label = std::string(figure.figure == ProcessMetric::leaked ? live
                              : figure.figure == ProcessMetric::rss  ? "polled RSS"
                                                                     : figure.label) +
                  where;
  const Highest& found = verdict.found;
  if (found.at_most_bytes <= found.bytes) return;
  verdict.coverage.gaps.push_back(
      {&job.file_of(*found.process), nullptr,
       "has more so near to an end of the span that it may lie inside; move that end", found.at_most_bytes});
}

/// Whether samples of Python's objects decide the figure. A peak that has their arenas does not vary with
/// them.
bool rests_on_objects(const Job& job, const Highest& found, ProcessMetric figure,
                      const Suppressions& suppressions) {
  const bool lacks_arenas =
      figure == ProcessMetric::peak && found.process != nullptr && found.process->attached;
  if (figure != ProcessMetric::leaked && !lacks_arenas) return false;
  uint64_t sampled = 0;
  for (const auto& [stack, bytes] : figure_stacks(job, found, figure, suppressions))
    sampled += job.stacks.innermost(stack).is_small_objects() ? bytes : 0;
  return sampled > found.bytes / 20;
}

/// A verdict that has its figure and no limit yet.
Verdict measure(const Selection& selection, const ProcessMetricInfo& figure,
                const Suppressions& suppressions) {
  const Highest found = highest(selection, figure.figure, suppressions);
  const bool is_named = is_of_any_heap(figure.metric) && found.heap != nullptr && !found.heap->is_host();
  const std::string where =
      !is_named ? "" : " in the heap " + (selection.heap.empty() ? found.heap->name : selection.heap);
  // Growth is looked for on devices too, unless a heap was chosen. Format 1 has that of the host's heap
  // alone.
  const bool covers_devices = figure.figure == ProcessMetric::growth && selection.heap.empty() &&
                              !selection.job.files.empty() && selection.job.files[0].format > 1;
  const Evidence evidence = covers_devices                  ? Evidence::device
                            : is_of_any_heap(figure.metric) ? heap_evidence(selection)
                                                            : figure.evidence;
  Verdict verdict{
      .label = std::string(figure.label) + where,
      .found = found,
      .estimated = !is_named && (is_estimate(selection, figure) ||
                                 rests_on_objects(selection.job, found, figure.figure, suppressions)),
      .coverage = coverage(selection, evidence)};
  if (selection.job.span) fit_to_span(verdict, selection.job, figure, where);
  return verdict;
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

/// A folded stack may lack the frame that a suppression names. If only such stacks break the budget, it is
/// not known to be broken.
void allow_for_folded_leaks(Verdict& verdict, const Selection& selection, const Suppressions& suppressions) {
  if (suppressions.patterns.empty()) return;
  const Job& job = selection.job;
  uint64_t certain = 0;
  for (const Process* process : selection.processes) {
    if (!counts_for(*process, ProcessMetric::leaked)) continue;
    std::vector<StackValue> leaks =
        find_leaks(job, *process, selection.heap_of(*process), suppressions).bytes;
    std::erase_if(leaks, [&](const StackValue& leak) { return job.stacks.is_folded(leak.stack); });
    certain = std::max(certain, total_of(leaks));
  }
  if (certain > verdict.limit_bytes) return;
  const Process* process = verdict.found.process;
  verdict.doubts.push_back({&job.file_of(*process), process,
                            "has leaks in folded stacks, which may lack the frames that the suppressions "
                            "name; record with --all-stacks",
                            verdict.found.bytes});
  verdict.found.bytes = certain;
  verdict.coverage.accuracy = Accuracy::lower_bound;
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
    found = against_limit(found, checked, figure, limit);
    if (figure == ProcessMetric::leaked && found.broken() && !job.span)
      allow_for_folded_leaks(found, checked, budgets.suppressions);
    add(found, figure);
  }
  if (budgets.pss_limit) {
    const Verdict together{.label = "peak PSS",
                           .found = {peak_pss_bytes(job), main_process(Selection(job))},
                           .coverage = coverage(checked, Evidence::pss)};
    add(against_limit(together, checked, ProcessMetric::rss, *budgets.pss_limit), ProcessMetric::rss);
  }
  if (budgets.baseline == nullptr) return verdicts;

  const Selection baseline = without_ignored(*budgets.baseline, budgets);
  const auto compare = [&](const ProcessMetricInfo& figure, const std::string& heap) {
    const Selection before(baseline.job, baseline.processes, heap), after(job, checked.processes, heap);
    Verdict base = measure(before, figure, budgets.suppressions);
    Verdict found = measure(after, figure, budgets.suppressions);
    // A figure that the user did not ask for by name gets a line only if there is any of it.
    const bool is_optional =
        figure.figure == ProcessMetric::device_peak || (!after.is_of_host() && budgets.heap.empty());
    if (is_optional && base.found.bytes == 0 && found.found.bytes == 0) return;
    if (figure.figure == ProcessMetric::growth && !after.is_of_host()) {
      base = needing_history(base, baseline.job);
      found = needing_history(found, job);
    }
    add(against_baseline(found, after, figure.figure, base, before, budgets.tolerance), figure.figure,
        base.found);
  };
  // Each heap's growth is compared with its own, so that one heap's cannot hide another's.
  std::set<std::string> growing{checked.heap.empty() ? std::string(capture::kHostHeap) : checked.heap};
  for (const Process* process : checked.processes) {
    if (!checked.heap.empty()) break;
    for (const Heap* heap : distinct_heaps(*process)) growing.insert(heap->name);
  }
  for (const ProcessMetricInfo& each : kProcessMetrics) {
    if (each.figure == ProcessMetric::growth) {
      if (job.span) continue;
      for (const std::string& heap : growing) compare(each, heap);
    } else if (checked.is_of_host() || is_of_any_heap(each.metric)) {
      compare(each, checked.heap);
    }
  }
  return verdicts;
}

}  // namespace memtally::analysis
