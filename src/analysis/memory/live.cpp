#include "analysis/memory/live.hpp"

#include <absl/container/btree_map.h>

#include <algorithm>
#include <iterator>
#include <utility>

#include "analysis/units.hpp"

namespace memtally::analysis {
namespace {

using capture::Checkpoint;
using capture::Checkpoints;
using Levels = absl::btree_map<StackId, uint64_t>;

ProcessSpan span_of(const Job& job, const Process& process) {
  return job.span ? job.span->processes[static_cast<size_t>(process.id)] : ProcessSpan();
}

/// What the stacks leave of `live_bytes` goes to the smaller stacks.
std::vector<StackValue> with_smaller(const Job& job, Levels levels, uint64_t live_bytes) {
  for (const auto& entry : levels) live_bytes -= std::min(live_bytes, entry.second);
  levels[job.stacks.smaller()] += live_bytes;
  std::vector<StackValue> values;
  for (const auto& [stack, bytes] : levels) {
    if (bytes != 0) values.push_back({stack, bytes});
  }
  return values;
}

/// Reads the checkpoints for one span. Positions are rounded to those at which the heap is known.
class SpanReader {
 public:
  SpanReader(const Job& job, const Process& process, const Heap& heap)
      : job_(job), process_(process), heap_(heap), span_(span_of(job, process)) {}

  HeapSpan read() const {
    if (!span_.is_inside) return {};
    const uint64_t from = rounded(span_.from, width_ / 2);
    HeapSpan found{.before = stacks_at(from), .floor_bytes = all_.floor_bytes, .peak = peak()};
    Checkpoint last{.allocations = heap_.totals.allocations, .allocated_bytes = heap_.totals.allocated_bytes};
    if (!reaches_end()) {
      last = totals_at(rounded(*span_.to, width_ / 2));
      found.after = stacks_at(rounded(*span_.to, width_ / 2));
    } else if (!span_.to && process_.ending != capture::Ending::replaced) {
      // A stack that the start has under the floor would otherwise seem to have gained what it always held.
      if (from == 0) found.floor_bytes = 0;
      found.after = live_at_end(job_, heap_, found.floor_bytes);
    }
    found.allocations = last.allocations - totals_at(from).allocations;
    found.allocated_bytes = last.allocated_bytes - totals_at(from).allocated_bytes;
    return found;
  }

  std::vector<StackValue> fullest() const {
    std::vector<StackValue> values;
    if (peak().at_least == heap_.totals.peak_bytes && span_.from_ns <= heap_.peak_time_ns &&
        heap_.peak_time_ns <= span_.to_ns) {
      for (const auto& [stack, totals] : heap_.stacks) values.push_back({stack, totals.peak_bytes});
      return values;
    }
    Checkpoint fullest = totals_at(rounded(span_.from, width_ - 1));
    for (const Checkpoint& point : all_.points) {
      if (point.position > span_.from && point.position <= span_.to.value_or(UINT64_MAX) &&
          point.live_bytes > fullest.live_bytes)
        fullest = {point.position, point.live_bytes};
    }
    return stacks_at(fullest.position);
  }

 private:
  bool reaches_end() const { return !span_.to || (!span_.is_in_steps && *span_.to >= process_.end_ns); }
  uint64_t rounded(uint64_t position, uint64_t bias) const { return (position + bias) / width_ * width_; }

  /// Without its changes.
  Checkpoint totals_at(uint64_t position) const {
    const auto next = std::ranges::upper_bound(all_.points, position, {}, &Checkpoint::position);
    if (next == all_.points.begin()) return {};
    const Checkpoint& point = *std::prev(next);
    return {point.position, point.live_bytes, point.high_bytes, point.allocations, point.allocated_bytes};
  }

  std::vector<StackValue> stacks_at(uint64_t position) const {
    Levels levels;
    for (const Checkpoint& point : all_.points) {
      for (size_t i = 0; point.position <= position && i < point.changes.size(); ++i)
        levels[static_cast<StackId>(point.stack_ids[i])] += static_cast<uint64_t>(point.changes[i]);
    }
    return with_smaller(job_, std::move(levels), totals_at(position).live_bytes);
  }

  uint64_t highest(uint64_t from, uint64_t to) const {
    if (from > to) return 0;
    uint64_t bytes = totals_at(from).live_bytes;
    for (const Checkpoint& point : all_.points) {
      if (point.position > from && point.position <= to) bytes = std::max(bytes, point.high_bytes);
    }
    return bytes;
  }

  SpanPeak peak() const {
    const uint64_t first = span_.from_ns <= process_.start_ns ? 0 : span_.from;
    const auto to = [&](uint64_t bias) { return reaches_end() ? UINT64_MAX : rounded(*span_.to, bias); };
    SpanPeak found{highest(rounded(first, width_ - 1), to(0)), highest(rounded(first, 0), to(width_ - 1))};
    if (span_.is_in_steps) return found;
    // What follows the last checkpoint lies in the interval in which the process ended.
    const uint64_t last = rounded(process_.end_ns, 0);
    if (to(width_ - 1) > last) found.at_most = std::max(found.at_most, all_.later_high_bytes);
    if (reaches_end())
      found.at_least =
          std::max(found.at_least, first <= last ? all_.later_high_bytes : heap_.totals.leaked_bytes);
    return found;
  }

  const Job& job_;
  const Process& process_;
  const Heap& heap_;
  ProcessSpan span_;
  const Checkpoints& all_ = span_.is_in_steps ? heap_.by_step : heap_.by_time;
  uint64_t width_ = std::max<uint64_t>(all_.width, 1);
};

/// By how much each of `more` exceeds the same stack of `less`.
std::vector<StackValue> excess_of(const std::vector<StackValue>& more, const std::vector<StackValue>& less) {
  std::vector<StackValue> excess;
  for (const auto& [stack, bytes] : more) {
    const auto other = std::ranges::lower_bound(less, stack, {}, &StackValue::stack);
    const uint64_t base = other != less.end() && other->stack == stack ? other->value : 0;
    if (bytes > base) excess.push_back({stack, bytes - base});
  }
  return excess;
}

}  // namespace

std::string SpanPeak::text() const {
  if (is_sharp() || bytes_text(at_least) == bytes_text(at_most)) return bytes_text(at_least);
  return at_least == 0 ? "at most " + bytes_text(at_most)
                       : bytes_text(at_least) + " to " + bytes_text(at_most);
}

std::vector<StackValue> HeapSpan::gained() const { return excess_of(after, before); }
std::vector<StackValue> HeapSpan::given_back() const { return excess_of(before, after); }

HeapSpan heap_span(const Job& job, const Process& process, const Heap& heap) {
  return SpanReader(job, process, heap).read();
}

std::vector<StackValue> fullest_in_span(const Job& job, const Process& process, const Heap& heap) {
  return SpanReader(job, process, heap).fullest();
}

SpanPeak rss_in_span(const Job& job, const Process& process) {
  const ProcessSpan span = span_of(job, process);
  if (!span.is_inside) return {};
  if (span.from_ns <= process.start_ns && process.end_ns <= span.to_ns)
    return {process.peak_rss_bytes, process.peak_rss_bytes};
  SpanPeak found;
  for (uint64_t begin_ns = process.start_ns; const capture::TimelinePoint& point : process.timeline) {
    if (begin_ns >= span.from_ns && point.time_ns <= span.to_ns)
      found.at_least = std::max(found.at_least, point.rss_bytes);
    if (point.time_ns >= span.from_ns && begin_ns <= span.to_ns)
      found.at_most = std::max(found.at_most, point.rss_bytes);
    begin_ns = point.time_ns;
  }
  return found;
}

std::vector<StackValue> live_at_end(const Job& job, const Heap& heap, uint64_t floor_bytes) {
  Levels levels;
  for (const auto& [stack, totals] : heap.stacks) {
    if (totals.leaked_bytes >= std::max<uint64_t>(floor_bytes, 1)) levels[stack] += totals.leaked_bytes;
  }
  return with_smaller(job, std::move(levels), heap.totals.leaked_bytes);
}

Selection inside_span(Selection selection) {
  std::erase_if(selection.processes,
                [&](const Process* each) { return !span_of(selection.job, *each).is_inside; });
  return selection;
}

}  // namespace memtally::analysis
