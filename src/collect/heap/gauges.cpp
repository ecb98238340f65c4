#include "collect/heap/gauges.hpp"

namespace memtally::collect {

using capture::SeriesKind;

HeapStats& Gauges::stats_of(SeriesKind kind) {
  NamedHeap*& heap = by_kind_[kind];
  if (!heap) heap = &heaps_.create_unlisted();
  return heap->stats();
}

void Gauges::set(SeriesKind kind, base::StackId stack, uint64_t bytes) {
  if (bytes == 0 && !by_kind_.contains(kind)) return;
  HeapStats& stats = stats_of(kind);
  const Row row = stats.row_of(stack);
  stats.set_series_kind(row, kind);
  stats.set_live(row, {bytes, 0});
}

uint64_t Gauges::get(SeriesKind kind, base::StackId stack) {
  if (!by_kind_.contains(kind)) return 0;
  HeapStats& stats = stats_of(kind);
  return stats.live_bytes(stats.row_of(stack));
}

void Gauges::set_all(SeriesKind kind, const BytesByStack& all) {
  for (const auto& [stack, bytes] : all) set(kind, stack, bytes);
  if (!by_kind_.contains(kind)) return;
  HeapStats& stats = stats_of(kind);
  stats.for_each_live_row([&](Row row) {
    if (!all.contains(stats.stack_of(row))) stats.set_live(row, {});
  });
}

void Gauges::fill(capture::Heap& host) const {
  const auto add = [&](capture::History& from, capture::History& to) {
    for (capture::History::Series& series : from.series) {
      if (const auto unit = units_.find(series.stack);
          series.kind == SeriesKind::processes && unit != units_.end()) {
        for (uint64_t& bytes : series.bytes) bytes = bytes / kUnit * unit->second;
      }
      to.series.push_back(std::move(series));
    }
  };
  for (const auto& [kind, profile] : by_kind_) {
    capture::Heap heap;
    profile->fill(heap);
    add(heap.time_history, host.time_history);
    add(heap.step_history, host.step_history);
  }
}

}  // namespace memtally::collect
