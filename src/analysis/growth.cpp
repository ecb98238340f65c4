#include "analysis/growth.hpp"

#include <algorithm>
#include <span>

namespace memtally::analysis {
namespace {

// Fewer steps than this show no trend, and the windows of time are used instead.
constexpr size_t kLeastSteps = 5;
// A stack must have risen in this many windows.
constexpr size_t kLeastRises = 4;

/// Smaller gains are the ordinary drift of interned strings and lazily filled tables.
uint64_t least_gain_bytes(uint64_t total_bytes) {
  return std::clamp<uint64_t>(total_bytes / 500, 32 << 10, 1 << 20);
}

/// The last window before the program began to take its data down: the last that is near the highest total of
/// the run's final third.
size_t last_working_window(std::span<const uint64_t> totals) {
  const size_t first = totals.size() * 2 / 3;
  const uint64_t highest = *std::max_element(totals.begin() + static_cast<ptrdiff_t>(first), totals.end());
  size_t last = totals.size() - 1;
  while (totals[last] < highest - highest / 100) --last;
  return last;
}

struct Rise {
  size_t first = 0;  ///< The last window before it rose.
  size_t last = 0;   ///< The window of its last rise.
  uint64_t bytes = 0;
};

/// A series grows if it set new highs again and again, over a good part of the run, and had not stopped by
/// the end. A rise counts only as far as it lasted, which is why the series is first replaced by the least of
/// what follows.
std::optional<Rise> lasting_rise(std::span<const uint64_t> series) {
  std::vector<uint64_t> kept(series.begin(), series.end());
  for (size_t i = kept.size() - 1; i-- > 0;) kept[i] = std::min(kept[i], kept[i + 1]);

  std::vector<size_t> rises;
  for (size_t i = 1; i < kept.size(); ++i) {
    if (kept[i] > kept[i - 1]) rises.push_back(i);
  }
  if (rises.size() < kLeastRises) return {};
  // What is set up at once before the growth begins is not part of it.
  const size_t end = kept.size() - 1;
  const size_t middle = (rises.front() + end) / 2;
  const uint64_t late_gain = kept[end] - kept[middle];
  const uint64_t first_gain = kept[rises.front()] - kept[rises.front() - 1];
  const size_t first = first_gain > late_gain ? rises.front() : rises.front() - 1;
  const Rise rise{first, rises.back(), kept[end] - kept[first]};

  // A container that doubles rests ever longer between rises, but never for much longer than it last did.
  const size_t last_rest = rises.back() - rises[rises.size() - 2];
  const bool still_rising = end - rise.last <= std::max(2 * last_rest, (end - first) / 8);
  const bool long_enough = 3 * (end - first) >= end;
  const bool not_levelling = 4 * late_gain >= rise.bytes;
  if (!still_rising || !long_enough || !not_levelling) return {};
  return rise;
}

/// When step `number` ended, by the nearest mark.
uint64_t time_of_step(const capture::Process& process, uint64_t number) {
  const auto mark = std::ranges::lower_bound(process.steps, number, {}, &capture::StepMark::number);
  return mark == process.steps.end() ? process.end_ns : mark->time_ns;
}

}  // namespace

std::vector<Growth> find_growth(const capture::Process& process) {
  const bool by_step = process.step_history.window_ends.size() >= kLeastSteps;
  const capture::History& history = by_step ? process.step_history : process.time_history;
  const std::vector<uint64_t>& ends = history.window_ends;
  if (ends.empty() || history.total_bytes.size() != ends.size()) return {};
  const size_t windows = by_step ? ends.size() : last_working_window(history.total_bytes) + 1;

  std::vector<Growth> found;
  for (const auto& series : history.series) {
    if (series.bytes.size() != ends.size()) continue;
    const auto rise = lasting_rise(std::span(series.bytes).first(windows));
    if (!rise || rise->bytes < least_gain_bytes(history.total_bytes[windows - 1])) continue;
    const uint64_t from = ends[rise->first];
    const uint64_t to = ends[rise->last];
    const uint64_t duration_ns =
        by_step ? time_of_step(process, to) - time_of_step(process, from) : to - from;
    const auto bytes = static_cast<double>(rise->bytes);
    Growth growth{series.stack, rise->bytes,
                  bytes * 1e9 / static_cast<double>(std::max<uint64_t>(duration_ns, 1))};
    if (by_step) growth.bytes_per_step = bytes / static_cast<double>(std::max<uint64_t>(to - from, 1));
    found.push_back(growth);
  }
  std::ranges::stable_sort(found, std::greater{}, &Growth::bytes);
  return found;
}

}  // namespace memtally::analysis
