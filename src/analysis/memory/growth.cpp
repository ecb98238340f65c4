#include "analysis/memory/growth.hpp"

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <span>

namespace memtally::analysis {
namespace {

using Series = std::span<const uint64_t>;

// Fewer steps than this show no trend, and the windows of time are used instead.
constexpr size_t kMinSteps = 5;
// A stack must have risen in this many windows.
constexpr size_t kMinRises = 4;
// Stacks that each gain too little count if together they gain this many times enough.
constexpr uint64_t kMinCrowd = 32;

/// Smaller gains are the ordinary drift of interned strings and lazily filled tables.
uint64_t least_gain_bytes(uint64_t total_bytes) {
  return std::clamp<uint64_t>(total_bytes / 500, 32 << 10, 1 << 20);
}

/// The last window before the program began to take its data down: the last that is near the highest total of
/// the run's final third.
size_t last_working_window(Series totals) {
  const uint64_t highest = std::ranges::max(totals.subspan(totals.size() * 2 / 3));
  size_t last = totals.size() - 1;
  while (totals[last] < highest - highest / 100) --last;
  return last;
}

/// Where a series is highest, or else where it last came well up again: a fall before that was no teardown.
size_t last_top(Series series) {
  size_t top = std::ranges::max_element(series) - series.begin();
  const uint64_t highest = series[top];
  uint64_t lowest = highest;
  for (size_t i = top + 1; i < series.size(); ++i) {
    lowest = std::min(lowest, series[i]);
    if (series[i] > series[i - 1] && series[i] - lowest > highest / 8) top = i;
  }
  return top;
}

struct Rise {
  const capture::History::Series* series = nullptr;
  size_t first = 0;  ///< The last window before it rose.
  size_t last = 0;   ///< The window of its last rise.
  uint64_t bytes = 0;
};

/// A series grows if it set new highs again and again, over a good part of the run, and had not stopped by
/// `end`. A rise counts only as far as it lasted, which is why the series is first replaced by the least of
/// what follows.
std::optional<Rise> lasting_rise(const capture::History::Series& series, size_t end) {
  std::vector<uint64_t> kept = series.bytes;
  uint64_t deepest_fall = 0;
  for (size_t i = end; i-- > 0;) {
    kept[i] = std::min(kept[i], kept[i + 1]);
    deepest_fall = std::max(deepest_fall, series.bytes[i] - kept[i]);
  }

  std::vector<size_t> rises;
  for (size_t i = 1; i <= end; ++i) {
    if (kept[i] > kept[i - 1]) rises.push_back(i);
  }
  if (rises.size() < kMinRises) return {};
  const auto gain_since = [&](size_t window) { return kept[end] - kept[window]; };
  const auto late_gain_since = [&](size_t window) { return gain_since((window + end) / 2); };

  // What is set up before the growth begins is not part of it, whether at once or in a warm-up.
  const uint64_t late_gain = late_gain_since(rises.front());
  size_t first = rises.front();
  if (kept[first] - kept[first - 1] <= late_gain) --first;
  if (4 * late_gain < gain_since(first)) {
    first += (end - first) / 4;
    const bool is_levelling = 5 * late_gain_since(first) < 2 * gain_since(first);
    if (is_levelling || rises[rises.size() - kMinRises] <= first) return {};
  }

  // A container that doubles rests ever longer between rises, but never for much longer than it last did.
  const size_t last_rest = rises.back() - rises[rises.size() - 2];
  const bool still_rising = end - rises.back() <= std::max(2 * last_rest, (end - first) / 8);
  const bool long_enough = 3 * (end - first) >= end;
  // A series that goes up and down has some last way up.
  const bool outgrows_its_falls = late_gain > 2 * deepest_fall;
  if (!still_rising || !long_enough || !outgrows_its_falls) return {};
  return Rise{&series, first, rises.back(), gain_since(first)};
}

uint64_t total_gain(std::span<const Rise> rises) {
  uint64_t sum = 0;
  for (const Rise& rise : rises) sum += rise.bytes;
  return sum;
}

/// Whether the total hardly moved meanwhile: the new blocks took the place of other stacks' blocks.
bool is_replacement(std::span<const Rise> rises, Series totals) {
  const Rise& largest = *std::ranges::max_element(rises, {}, &Rise::bytes);
  const auto [least, most] =
      std::ranges::minmax(totals.subspan(largest.first + 1, largest.last - largest.first));
  return 2 * (most - least) < largest.bytes;
}

std::vector<Rise> rises_in(const capture::History& history, bool ends_in_teardown) {
  const Series totals = history.total_bytes;
  if (totals.empty() || totals.size() != history.window_ends.size()) return {};
  const size_t end = ends_in_teardown ? last_working_window(totals) : totals.size() - 1;
  const uint64_t least_gain = least_gain_bytes(totals[end]);

  std::vector<Rise> rises;
  std::vector<Rise> slight;
  for (const auto& series : history.series) {
    if (series.bytes.size() != totals.size()) continue;
    // The total may have fallen only because a large temporary went.
    if (const auto rise = lasting_rise(series, std::max(end, last_top(series.bytes))))
      (rise->bytes >= least_gain ? rises : slight).push_back(*rise);
  }
  if (total_gain(slight) >= kMinCrowd * least_gain) rises.insert(rises.end(), slight.begin(), slight.end());
  if (!rises.empty() && is_replacement(rises, totals)) rises.clear();
  return rises;
}

/// When step `number` ended, by the nearest mark.
uint64_t time_of_step(const capture::Process& process, uint64_t number) {
  const auto mark = std::ranges::lower_bound(process.steps, number, {}, &capture::StepMark::number);
  return mark == process.steps.end() ? process.end_ns : mark->time_ns;
}

double rate_of(const Rise& rise, uint64_t length) {
  return static_cast<double>(rise.bytes) / static_cast<double>(std::max<uint64_t>(length, 1));
}

std::vector<Growth> growth_by_step(const capture::Process& process, const capture::Heap& heap) {
  const std::vector<uint64_t>& ends = heap.step_history.window_ends;
  std::vector<Growth> found;
  for (const Rise& rise : rises_in(heap.step_history, false)) {
    const uint64_t duration_ns =
        time_of_step(process, ends[rise.last]) - time_of_step(process, ends[rise.first]);
    found.push_back({rise.series->stack, rise.bytes, 1e9 * rate_of(rise, duration_ns),
                     rate_of(rise, ends[rise.last] - ends[rise.first])});
  }
  return found;
}

}  // namespace

std::vector<Growth> find_growth(const capture::Process& process, const capture::Heap& heap) {
  const bool has_steps = heap.step_history.window_ends.size() >= kMinSteps;
  std::vector<Growth> found = has_steps ? growth_by_step(process, heap) : std::vector<Growth>();
  absl::flat_hash_set<capture::StackId> known;
  for (const Growth& growth : found) known.insert(growth.stack);

  // Steps say nothing of what follows them, such as an evaluation.
  const uint64_t steps_end_ns = has_steps && !process.steps.empty() ? process.steps.back().time_ns : 0;
  const std::vector<uint64_t>& ends = heap.time_history.window_ends;
  for (const Rise& rise : rises_in(heap.time_history, true)) {
    if (known.contains(rise.series->stack) || ends[(rise.first + rise.last) / 2] < steps_end_ns) continue;
    found.push_back(
        {rise.series->stack, rise.bytes, 1e9 * rate_of(rise, ends[rise.last] - ends[rise.first])});
  }
  std::ranges::stable_sort(found, std::greater{}, &Growth::bytes);
  return found;
}

}  // namespace memtally::analysis
