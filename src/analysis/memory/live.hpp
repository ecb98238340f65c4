// What was live at a moment, and what happened in a span. All of it comes from a heap's checkpoints.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "analysis/job.hpp"

namespace memtally::analysis {

/// The highest of a figure in a span. The two differ if it was higher in an interval that an end of the span
/// cuts through, where nothing says on which side of the end that was.
struct SpanPeak {
  uint64_t at_least = 0;
  uint64_t at_most = 0;

  bool is_sharp() const { return at_most <= at_least + at_least / 100; }
  /// "160 MiB", or "100 MiB to 160 MiB".
  std::string text() const;
};

/// One heap in its job's span, or, if the job has none, in the whole life of its process.
struct HeapSpan {
  /// The live bytes at the two ends, in the order of the stacks. Those under the floor are summed under
  /// Stacks::smaller().
  std::vector<StackValue> before, after;
  uint64_t floor_bytes = 0;
  uint64_t allocations = 0;
  uint64_t allocated_bytes = 0;
  SpanPeak peak;

  /// The metric `live`: by how much each stack has risen. Without --from, that is all that it holds.
  std::vector<StackValue> gained() const;
  std::vector<StackValue> given_back() const;
};

HeapSpan heap_span(const Job& job, const Process& process, const Heap& heap);

/// From the polls of RSS, which can miss a brief peak. Zero if there were none.
SpanPeak rss_in_span(const Job& job, const Process& process);

/// The stacks at the heap's peak in the span, or else at its fullest checkpoint there.
std::vector<StackValue> fullest_in_span(const Job& job, const Process& process, const Heap& heap);

/// The live bytes of the heap's stacks at the end of the process, as a checkpoint with that floor has them.
std::vector<StackValue> live_at_end(const Job& job, const Heap& heap, uint64_t floor_bytes);

/// Without the processes that lived wholly outside the job's span.
Selection inside_span(Selection selection);

}  // namespace memtally::analysis
