#include "collect/process/crowds.hpp"

#include <algorithm>

#include "collect/heap/named_heaps.hpp"
#include "collect/rss/timeline.hpp"

namespace memtally::collect {
namespace {

/// More than the page has views for.
constexpr size_t kMaxKeptInFull = 32;
/// As many as the text report names.
constexpr size_t kKeptFiles = 3;
constexpr size_t kKeptPoints = 32;

template <auto kMerge, class Point>
void coarsen(std::vector<Point>& points) {
  base::Downsampler<Point, &Point::time_ns, kMerge> fewer(kKeptPoints, 1'000'000);
  for (const Point& point : points) fewer.add(point);
  points = fewer.points();
}

}  // namespace

void Crowds::summarise(capture::Process& process) {
  Crowd& crowd = by_program_[process.executable];
  const bool has_failed = process.oom_killed || process.signal != 0 || !process.host.failures.empty();
  if (crowd.kept_in_full < kMaxKeptInFull || has_failed ||
      process.peak_rss_bytes > crowd.highest_rss_bytes + crowd.highest_rss_bytes / 8) {
    crowd = {crowd.kept_in_full + 1, std::max(crowd.highest_rss_bytes, process.peak_rss_bytes)};
    return;
  }
  process.is_summarised = true;
  coarsen<&keep_highest>(process.timeline);
  for (capture::Heap& heap : process.named_heaps) coarsen<&NamedHeap::keep_higher>(heap.timeline);
  while (process.host.by_time.points.size() > kKeptPoints) process.host.by_time.widen();
  process.host.by_time.raise_floor(process.host.totals.peak_bytes / kKeptPoints);
  process.trace = {
      .dropped_spans = process.trace.dropped_spans + process.trace.spans.size(),
      .dropped_large_blocks = process.trace.dropped_large_blocks + process.trace.large_blocks.size()};
  for (capture::TensorRoles& roles : process.roles) roles.step.clear();
  for (capture::GpuMemory& gpu : process.gpus) gpu.events.clear();
  if (!process.peak_snapshot) return;
  process.snapshots = {process.peak_snapshot->snapshot};
  std::vector<capture::ResidentFile>& files = process.peak_snapshot->files;
  std::ranges::stable_sort(files, std::greater{}, &capture::ResidentFile::resident_bytes);
  files.resize(std::min(files.size(), kKeptFiles));
}

}  // namespace memtally::collect
