#include "analysis/memory/growth_rule.hpp"

#include <algorithm>
#include <numeric>
#include <tuple>
#include <vector>

namespace memtally::analysis {
namespace {

using Series = std::span<const uint64_t>;

/// Fewer are single jumps.
constexpr ptrdiff_t kMinRises = 4;

/// The working time up to the end of each window. A window counts in full if the job was at least a tenth as
/// busy in it as it was during the rise, so a service that only ticks over is idle.
std::vector<double> working_time(size_t windows, Series work_ns, size_t first, size_t top) {
  std::vector<double> time(windows, 1);
  if (work_ns.size() == windows) {
    const Series during = work_ns.subspan(first + 1, top - first);
    const double usual = std::reduce(during.begin(), during.end(), 1.0) / static_cast<double>(during.size());
    for (size_t i = 0; i < windows; ++i)
      time[i] = std::min(1.0, 10 * (static_cast<double>(work_ns[i]) + 1) / usual);
  }
  std::partial_sum(time.begin(), time.end(), time.begin());
  return time;
}

/// `floor` ends at the top, and `rises` are the windows in which it rose.
std::optional<Rise> judge(Series bytes, Series work_ns, Series floor, std::span<const size_t> rises) {
  if (std::ssize(rises) < kMinRises) return {};
  size_t first = rises.front() - 1;
  const size_t top = rises.back();
  const std::vector<double> time = working_time(bytes.size(), work_ns, first, top);
  const double length = time[top] - time[first];

  // It must still have been rising when the work ended, but for the time that a program takes to exit. A
  // container that doubles rests twice as long each time.
  const auto rest = [&](size_t back) { return time[rises.end()[-1 - back]] - time[rises.end()[-2 - back]]; };
  const bool doubles = rest(0) > 1.4 * rest(1) && floor[top] >= floor[top - 1] / 3 * 4 &&
                       bytes[(top + bytes.size()) / 2] >= floor[top];
  if (time.back() - time[top] > std::max(length / 5, doubles ? 2 * rest(0) : 0)) return {};

  // A cache that levels off gains much less in the last third than in the middle one, and a jump much more.
  const auto after = [&](double thirds) {
    const auto end = std::ranges::upper_bound(time, time[first] + length * thirds / 3 + 0.01);
    return std::clamp<size_t>(end - time.begin() - 1, first, top);
  };
  const size_t one = after(1), two = after(2);
  const auto rate = [&](size_t from, size_t to) {
    return static_cast<double>(floor[to] - floor[from]) / std::max(time[to] - time[from], 1e-9);
  };
  if (2 * rate(two, top) < rate(one, two) || rate(two, top) > 8 * rate(one, two)) return {};
  // What is set up first is no part of the gain.
  if (rate(first, one) > 2 * std::max(rate(one, two), rate(two, top))) first = one;

  const uint64_t gain = floor[top] - floor[first];
  const auto under_way = std::ranges::lower_bound(floor, floor[first] + gain / 16) - floor.begin();
  if (time[top] - time[std::max<ptrdiff_t>(under_way, 1) - 1] < time.back() / 4) return {};

  // Memory that goes up and down has some last way up.
  std::vector<uint64_t> swings;
  std::transform(floor.begin(), floor.end(), bytes.begin(), std::back_inserter(swings),
                 [](uint64_t low, uint64_t held) { return held - low; });
  const auto usual = swings.begin() + std::ssize(swings) * 3 / 4;
  std::ranges::nth_element(swings, usual);
  return floor[top] - floor[one] > 3 * *usual ? std::optional(Rise{first, top, gain}) : std::nullopt;
}

std::optional<Rise> rise_up_to(Series bytes, Series work_ns, size_t top) {
  std::vector<uint64_t> floor(bytes.begin(), bytes.begin() + static_cast<ptrdiff_t>(top) + 1);
  for (size_t i = top; i-- > 0;) floor[i] = std::min(floor[i], floor[i + 1]);
  // Beside a large jump, small steps count only as they add up.
  uint64_t largest_step = 0;
  for (size_t i = top / 2 + 1; i <= top; ++i) largest_step = std::max(largest_step, floor[i] - floor[i - 1]);
  std::vector<size_t> rises;
  for (size_t i = 1; i <= top; ++i) {
    if (floor[i] > floor[rises.empty() ? 0 : rises.back()] + largest_step / 16) rises.push_back(i);
  }
  // The line may have set something up long before it began to leak.
  size_t resumed = 0;
  for (size_t i = 1, longest = bytes.size() / 8; i < rises.size(); ++i) {
    if (rises[i] - rises[i - 1] > longest) std::tie(resumed, longest) = std::pair(i, rises[i] - rises[i - 1]);
  }
  const auto whole = judge(bytes, work_ns, floor, rises);
  const auto late =
      resumed != 0 ? judge(bytes, work_ns, floor, std::span(rises).subspan(resumed)) : std::nullopt;
  return late && (!whole || late->bytes > whole->bytes) ? late : whole;
}

}  // namespace

std::optional<Rise> find_rise(Series bytes, Series work_ns) {
  // The top is a window that nothing later exceeds. What follows it is the program's exit, or else too long.
  std::optional<Rise> largest;
  uint64_t later = 0;
  for (size_t top = bytes.size(); top-- > 1; later = std::max(later, bytes[top])) {
    if (bytes[top] <= bytes[top - 1] || bytes[top] < later) continue;
    const std::optional<Rise> rise = rise_up_to(bytes, work_ns, top);
    if (rise && (!largest || rise->bytes > largest->bytes)) largest = rise;
  }
  return largest;
}

}  // namespace memtally::analysis
