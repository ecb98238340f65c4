#include "analysis/budgets.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "analysis/coverage.hpp"
#include "analysis/overview.hpp"
#include "analysis/rss.hpp"
#include "analysis/units.hpp"

namespace memtally::analysis {
namespace {

/// RSS and growth vary by about this much between runs that do the same.
constexpr uint64_t kMeasuringNoise = kMiB;

uint64_t limit_from(uint64_t baseline, Figure figure, double tolerance) {
  const double allowed = std::min(static_cast<double>(baseline) * tolerance, 0x1p62);
  const bool measured = figure == Figure::rss || figure == Figure::growth;
  return baseline + std::max(static_cast<uint64_t>(allowed), measured ? kMeasuringNoise : 0);
}

/// Why the job's `figure` may be too low. Empty if it can be trusted.
std::string doubt_about(const Job& job, Figure figure) {
  if (!is_complete(job)) return "it is incomplete";
  if (job.processes.empty()) return "it has no process";
  if (figure == Figure::rss) return "";
  if (!is_recorded(job)) return program_name(*main_process(Selection(job).processes)) + " was not recorded";
  for (const Process& process : job.processes) {
    if (figure == Figure::device_peak && !process.device_gaps.empty()) {
      return fmt::format("{} was not recorded", process.device_gaps[0].api);
    }
  }
  return "";
}

/// Those that make a twentieth or more of the gain on `base`, which may be null.
std::vector<Change> gaining_parts(const Job& job, const Process* base, const Process& process) {
  const capture::Picture before = base != nullptr ? rss_at_peak(*base) : capture::Picture();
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

void require_trust(const Job& job, Figure figure) {
  const std::string doubt = doubt_about(job, figure);
  if (doubt.empty()) return;
  throw std::runtime_error(
      fmt::format("cannot vouch for '{}' in {}: {}; memtally report says why", info(figure).label,
                  job.recordings.size() > 1 ? "this job" : job.recordings[0].path, doubt));
}

}  // namespace

std::vector<Verdict> check_budgets(const Job& job, const Budgets& budgets, size_t depth) {
  const Suppressions& suppressions = budgets.suppressions;
  std::vector<Verdict> verdicts;
  std::vector<Figure> checked;
  // `base` is the baseline's process, if there is one.
  const auto judge = [&](Verdict verdict, Figure figure, const Process* base) {
    verdict.estimated = is_estimate(job, info(figure));
    if (verdict.broken() && verdict.found.process != nullptr) {
      if (figure == Figure::rss) verdict.parts = gaining_parts(job, base, *verdict.found.process);
      const Job& old_job = base != nullptr ? *budgets.baseline : job;
      verdict.responsible = changed_stacks(
          old_job.stacks,
          base != nullptr ? figure_stacks(old_job, *base, figure, suppressions) : std::vector<StackValue>(),
          job.stacks, figure_stacks(job, *verdict.found.process, figure, suppressions), depth);
      std::erase_if(verdict.responsible, [](const StackChange& change) { return change.delta() < 0; });
      for (StackChange& change : verdict.responsible)
        change.estimated = is_estimate(job, info(figure).metric);
    }
    verdicts.push_back(std::move(verdict));
    checked.push_back(figure);
  };

  const Selection all(job);
  for (const auto& [figure, limit] : budgets.limits) {
    judge({info(figure).label, highest(all, figure, suppressions), limit}, figure, nullptr);
  }
  if (budgets.pss_limit) {
    judge({"peak PSS", {peak_pss_bytes(job), main_process(all.processes)}, *budgets.pss_limit}, Figure::rss,
          nullptr);
  }
  if (budgets.baseline != nullptr) {
    for (const FigureInfo& each : kFigures) {
      const Highest base = highest(Selection(*budgets.baseline), each.figure, suppressions);
      const Highest found = highest(all, each.figure, suppressions);
      if (each.figure == Figure::device_peak && base.bytes == 0 && found.bytes == 0) continue;
      require_trust(*budgets.baseline, each.figure);
      judge({each.label, found, limit_from(base.bytes, each.figure, budgets.tolerance), base.bytes},
            each.figure, base.process);
    }
  }
  if (std::ranges::none_of(verdicts, &Verdict::broken)) {
    for (const Figure figure : checked) require_trust(job, figure);
  } else if (!is_recorded(job)) {
    // A zero that was never measured is within no limit.
    std::erase_if(verdicts, [](const Verdict& each) { return !each.broken() && each.found.bytes == 0; });
  }
  return verdicts;
}

}  // namespace memtally::analysis
