#include "analysis/timeline.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

namespace memtally::analysis {
namespace {

using capture::Picture;
using Shares = std::array<double, capture::kRssPartNames.size()>;

/// Whether a part comes and goes with the program's work, and so is the likely cause of a passing change.
bool is_restless(size_t part) {
  return part <= static_cast<size_t>(capture::RssPart::anonymous_maps) ||
         part == static_cast<size_t>(capture::RssPart::untracked);
}

/// How far `now` has come between two sizes, from 0 to 1. Nothing if they are too alike to tell.
std::optional<double> progress_of(uint64_t now, uint64_t first, uint64_t last) {
  const auto from = static_cast<double>(first);
  const auto to = static_cast<double>(last);
  if (std::abs(to - from) <= 0.1 * std::max(from, to)) return std::nullopt;
  return std::clamp((static_cast<double>(now) - from) / (to - from), 0.0, 1.0);
}

/// How far `point` has come from one picture to the next: by RSS if that has changed much, else by time.
double progress_between(const Picture& before, const Picture& after, const capture::TimelinePoint& point) {
  if (const auto by_rss = progress_of(point.rss_bytes, before.total(), after.total())) return *by_rss;
  if (point.time_ns >= after.time_ns) return 1;
  if (point.time_ns <= before.time_ns) return 0;
  return static_cast<double>(point.time_ns - before.time_ns) /
         static_cast<double>(after.time_ns - before.time_ns);
}

/// A free turns live heap into free heap at once, and RSS does not show it. Requested bytes do.
void split_heap(Shares& shares, const Picture& before, const Picture& after,
                const capture::TimelinePoint& point, std::span<const capture::TimelinePoint> timeline) {
  const auto requested_at = [&](const Picture& picture) {
    const auto found =
        std::ranges::lower_bound(timeline, picture.time_ns, {}, &capture::TimelinePoint::time_ns);
    return (found != timeline.end() ? *found : timeline.back()).live_bytes;
  };
  const auto progress = progress_of(point.live_bytes, requested_at(before), requested_at(after));
  if (!progress) return;
  constexpr auto kLive = static_cast<size_t>(capture::RssPart::heap_live);
  constexpr auto kFree = static_cast<size_t>(capture::RssPart::heap_free);
  const double heap = shares[kLive] + shares[kFree];
  shares[kLive] = std::min(heap, std::lerp(static_cast<double>(before.parts[kLive]),
                                           static_cast<double>(after.parts[kLive]), *progress));
  shares[kFree] = heap - shares[kLive];
}

/// Scales `shares` to the point's RSS. The restless parts take up the difference if they can.
Picture fitted_to(const capture::TimelinePoint& point, const Shares& shares) {
  double restless = 0;
  double steady = 0;
  for (size_t part = 0; part < shares.size(); ++part) (is_restless(part) ? restless : steady) += shares[part];
  const auto rss = static_cast<double>(point.rss_bytes);
  // A sliver of heap beside a large mapped file is no likely cause of a large change.
  const bool absorbs = restless > 0 && std::abs(rss - steady - restless) <= restless;
  const double evenly = restless + steady > 0 ? rss / (restless + steady) : 0;

  Picture picture{point.time_ns};
  uint64_t left = point.rss_bytes;
  for (size_t part = 0; part < shares.size(); ++part) {
    const double scale = !absorbs ? evenly : is_restless(part) ? (rss - steady) / restless : 1;
    picture.parts[part] =
        std::min(left, static_cast<uint64_t>(std::clamp(shares[part] * scale, 0.0, 0x1p63)));
    left -= picture.parts[part];
  }
  *std::ranges::max_element(picture.parts) += left;
  return picture;
}

/// Live blocks and mappings cannot have more resident than was requested, however old the last picture is.
void limit_live_heap(Picture& picture, uint64_t requested_bytes, uint64_t mapped_bytes) {
  uint64_t& live = picture[capture::RssPart::heap_live];
  const uint64_t excess = live - std::min(live, requested_bytes - std::min(requested_bytes, mapped_bytes));
  live -= excess;
  picture[capture::RssPart::heap_free] += excess;
}

}  // namespace

uint64_t clock_offset_ns(const Job& job, const Process& process) {
  const uint64_t start = job.recording_of(process).run.start_unix_ns;
  uint64_t first = start;
  for (const Recording& recording : job.recordings) first = std::min(first, recording.run.start_unix_ns);
  return start - first;
}

std::vector<Picture> rss_history(const Process& process) {
  const std::vector<Picture>& pictures = process.pictures;
  if (pictures.empty()) return {};
  std::vector<Picture> history;
  size_t next = 0;
  for (const capture::TimelinePoint& point : process.timeline) {
    while (next < pictures.size() && pictures[next].time_ns < point.time_ns) ++next;
    const Picture& before = pictures[next == 0 ? 0 : next - 1];
    const Picture& after = pictures[std::min(next, pictures.size() - 1)];
    const double progress = progress_between(before, after, point);
    Shares shares{};
    for (size_t part = 0; part < shares.size(); ++part) {
      shares[part] = std::lerp(static_cast<double>(before.parts[part]),
                               static_cast<double>(after.parts[part]), progress);
    }
    split_heap(shares, before, after, point, process.timeline);
    Picture& picture = history.emplace_back(fitted_to(point, shares));
    constexpr auto kMaps = capture::RssPart::anonymous_maps;
    limit_live_heap(picture, point.live_bytes, std::min({before[kMaps], after[kMaps], picture[kMaps]}));
  }
  return history;
}

std::vector<uint64_t> site_history(const Job& job, const Grower& grower) {
  const Process& process = *grower.process;
  const capture::History& history = grower.bytes_per_step ? process.step_history : process.time_history;
  std::vector<uint64_t> sums(history.window_ends.size());
  for (const capture::History::Series& series : history.series) {
    if (site_of(job.stacks, series.stack).frames != grower.site.frames) continue;
    for (size_t i = 0; i < std::min(sums.size(), series.bytes.size()); ++i) sums[i] += series.bytes[i];
  }
  return sums;
}

double allocation_rate(const Process& earlier, const Process& later) {
  if (later.end_ns <= earlier.end_ns || later.totals.allocations < earlier.totals.allocations) return 0;
  return static_cast<double>(later.totals.allocations - earlier.totals.allocations) * 1e9 /
         static_cast<double>(later.end_ns - earlier.end_ns);
}

}  // namespace memtally::analysis
