#include "analysis/memory/growth.hpp"

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "analysis/build_tools.hpp"
#include "analysis/memory/growth_rule.hpp"
#include "analysis/memory/heaps.hpp"
#include "analysis/units.hpp"

namespace memtally::analysis {
namespace {

using capture::History;
using capture::SeriesKind;

// Fewer steps than this show no trend, and the windows of time are used instead.
constexpr size_t kMinSteps = 5;

struct StackRise : Rise {
  capture::StackId stack{};
  SeriesKind kind{};
};
using Rises = std::vector<StackRise>;

/// The least gain that counts. The less exactly a kind is known, the more it must gain. `total_bytes` is what
/// the heap holds, and `own_bytes` what the series does.
uint64_t least_gain_bytes(SeriesKind kind, uint64_t total_bytes = 0, uint64_t own_bytes = 0) {
  switch (kind) {
    case SeriesKind::blocks:  // Less is the ordinary drift of interned strings and lazily filled tables.
      return std::clamp<uint64_t>(total_bytes / 500, 32 << 10, kMiB);
    case SeriesKind::sampled:  // Five times the error of an estimate from samples of 64 KiB.
      return static_cast<uint64_t>(5 * std::sqrt(static_cast<double>(own_bytes) * (64 << 10)));
    case SeriesKind::import:  // More, and the whole program is running inside an import.
      return 64 * kMiB;
    case SeriesKind::segments:
    case SeriesKind::thread_stacks:
      return 4 * kMiB;
    default:
      return 16 * kMiB;
  }
}

uint64_t total_gain(std::span<const StackRise> rises) {
  uint64_t sum = 0;
  for (const Rise& rise : rises) sum += rise.bytes;
  return sum;
}

uint64_t gain_of(std::span<const uint64_t> bytes, const Rise& over) {
  return bytes[over.top] - std::min(bytes[over.top], bytes[over.first]);
}

/// The stacks of one kind that grow. Those that each gain too little count if together they gain much.
Rises rises_of(const History& history, SeriesKind kind) {
  constexpr uint64_t kMinCrowd = 32;
  Rises rises, slight;
  uint64_t slight_bytes = 0;
  for (const History::Series& series : history.series) {
    if (series.kind != kind || series.bytes.size() != history.total_bytes.size()) continue;
    if (const auto rise = find_rise(series.bytes, history.work_ns)) {
      const bool is_enough =
          rise->bytes >= least_gain_bytes(kind, history.total_bytes[rise->top], series.bytes[rise->top]);
      (is_enough ? rises : slight).push_back({*rise, series.stack, kind});
      if (!is_enough) slight_bytes += series.bytes[rise->top];
    }
  }
  // Estimates that only drift are no crowd.
  if (kind == SeriesKind::sampled && total_gain(slight) < least_gain_bytes(kind, 0, slight_bytes))
    return rises;
  if (!slight.empty() &&
      total_gain(slight) >=
          kMinCrowd * least_gain_bytes(SeriesKind::blocks, history.total_bytes[slight[0].top]) &&
      kind <= SeriesKind::sampled) {
    rises.insert(rises.end(), slight.begin(), slight.end());
  }
  return rises;
}

/// Stacks that each rise once or twice are judged by their sum.
Rises rare_rises(const History& history) {
  std::vector<uint64_t> sum(history.total_bytes.size());
  const auto is_rare = [&](const auto& series) {
    return series.kind == SeriesKind::rare && series.bytes.size() == sum.size();
  };
  for (const History::Series& series : history.series) {
    if (is_rare(series)) std::ranges::transform(sum, series.bytes, sum.begin(), std::plus{});
  }
  const auto rise = find_rise(sum, history.work_ns);
  if (!rise || rise->bytes < least_gain_bytes(SeriesKind::rare)) return {};
  Rises rises;
  for (const History::Series& series : history.series) {
    if (const uint64_t gain = is_rare(series) ? gain_of(series.bytes, *rise) : 0)
      rises.push_back({{rise->first, rise->top, gain}, series.stack, SeriesKind::rare});
  }
  // A script with a few large stages is not like that.
  const auto is_large = [&](const StackRise& each) {
    return each.stack != capture::StackId::empty && each.bytes > rise->bytes / 4;
  };
  return std::ranges::any_of(rises, is_large) ? Rises() : rises;
}

/// Nothing if the total hardly moved meanwhile: the new blocks took the place of other stacks' blocks.
Rises unless_replacing(Rises rises, std::span<const uint64_t> totals) {
  if (rises.empty()) return {};
  const Rise& largest = *std::ranges::max_element(rises, {}, &Rise::bytes);
  const auto [least, most] =
      std::ranges::minmax(totals.subspan(largest.first + 1, largest.top - largest.first));
  return 2 * (most - least) < largest.bytes ? Rises() : rises;
}

/// `object_totals` are those of Python's objects alone. They can fill arenas that were there already.
/// `peak_position` is the time or the step of the heap's peak.
Rises rises_in(const History& history, std::span<const uint64_t> object_totals, uint64_t peak_bytes,
               uint64_t peak_position) {
  const std::span<const uint64_t> totals = history.total_bytes;
  if (totals.empty() || totals.size() != history.window_ends.size()) return {};
  Rises all = unless_replacing(rises_of(history, SeriesKind::blocks), totals);
  const auto add = [&](const Rises& more) { all.insert(all.end(), more.begin(), more.end()); };
  add(unless_replacing(rises_of(history, SeriesKind::sampled),
                       object_totals.size() == totals.size() ? object_totals : totals));
  add(unless_replacing(rare_rises(history), totals));
  add(rises_of(history, SeriesKind::import));
  add(rises_of(history, SeriesKind::arena));
  for (const StackRise& rise : rises_of(history, SeriesKind::filling)) {
    if (!std::ranges::count(all, rise.stack, &StackRise::stack)) all.push_back(rise);
  }
  add(rises_of(history, SeriesKind::thread_stacks));

  // What the kernel saw rise, less what has been explained, or else the rise of requests that were no growth.
  for (StackRise rise : rises_of(history, SeriesKind::anonymous)) {
    const uint64_t resident = rise.bytes;
    const uint64_t most = peak_position > history.window_ends[rise.first]
                              ? peak_bytes
                              : std::ranges::max(totals.subspan(rise.first));
    rise.bytes -= std::min(resident, std::max(total_gain(all), most - std::min(most, totals[rise.first])));
    const uint64_t least = std::max({least_gain_bytes(rise.kind), resident / 2, totals[rise.top] / 8});
    if (rise.bytes >= least) all.push_back(rise);
  }
  add(rises_of(history, SeriesKind::segments));
  add(rises_of(history, SeriesKind::processes));
  return all;
}

/// When step `number` ended, by the nearest mark.
uint64_t time_of_step(const Process& process, uint64_t number) {
  const auto mark = std::ranges::lower_bound(process.steps, number, {}, &capture::StepMark::number);
  return mark == process.steps.end() ? process.end_ns : mark->time_ns;
}

double rate_of(const Rise& rise, uint64_t length) {
  return static_cast<double>(rise.bytes) / static_cast<double>(std::max<uint64_t>(length, 1));
}

}  // namespace

std::vector<Growth> find_growth(const Process& process, const Heap& heap) {
  if (is_build_tool(process)) return {};
  const Heap* objects = find_heap(process, "python");
  if (objects == nullptr || !heap.is_host()) objects = &heap;
  std::vector<Growth> found;
  absl::flat_hash_set<std::pair<capture::StackId, SeriesKind>> known;

  const std::vector<uint64_t>& steps = heap.step_history.window_ends;
  const bool has_steps = steps.size() >= kMinSteps;
  const auto after_peak =
      std::ranges::lower_bound(process.steps, heap.peak_time_ns, {}, &capture::StepMark::time_ns);
  const uint64_t peak_step = after_peak == process.steps.end() ? UINT64_MAX : after_peak->number;
  for (const StackRise& rise : has_steps ? rises_in(heap.step_history, objects->step_history.total_bytes,
                                                    heap.totals.peak_bytes, peak_step)
                                         : Rises()) {
    const uint64_t duration_ns =
        time_of_step(process, steps[rise.top]) - time_of_step(process, steps[rise.first]);
    found.push_back({rise.stack, rise.bytes, 1e9 * rate_of(rise, duration_ns),
                     rate_of(rise, steps[rise.top] - steps[rise.first]), rise.kind});
    known.emplace(rise.stack, rise.kind);
  }

  // Steps say nothing of what follows them, such as an evaluation.
  const uint64_t steps_end_ns = has_steps && !process.steps.empty() ? process.steps.back().time_ns : 0;
  const std::vector<uint64_t>& ends = heap.time_history.window_ends;
  for (const StackRise& rise : rises_in(heap.time_history, objects->time_history.total_bytes,
                                        heap.totals.peak_bytes, heap.peak_time_ns)) {
    if (known.contains({rise.stack, rise.kind}) || ends[(rise.first + rise.top) / 2] < steps_end_ns) continue;
    // A brief rise is a program that starts and then waits, or one call that writes a large block.
    constexpr uint64_t kBriefNs = 1'000'000'000;
    const uint64_t duration_ns = ends[rise.top] - ends[rise.first];
    if (duration_ns < kBriefNs &&
        (rise.kind >= SeriesKind::filling || process.end_ns > ends[rise.top] + kBriefNs / 2))
      continue;
    found.push_back({rise.stack, rise.bytes, 1e9 * rate_of(rise, duration_ns), {}, rise.kind});
  }
  std::ranges::stable_sort(found, std::greater{}, &Growth::bytes);
  return found;
}

}  // namespace memtally::analysis
