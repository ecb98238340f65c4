// The part of a run that --from and --to choose.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace memtally::analysis {

struct Job;

struct SpanRequest {
  bool is_in_steps = false;  ///< Otherwise the ends are times, from the start of the job's first capture.
  /// Step N is the moment at which that step ends.
  std::optional<uint64_t> from, to;
};

/// The span as one process sees it. The default is its whole life.
struct ProcessSpan {
  bool is_in_steps = false;  ///< A process that marks no steps follows the times of one that does.
  uint64_t from = 0;
  std::optional<uint64_t> to;  ///< Nothing stands for its end.
  uint64_t from_ns = 0;        ///< These two are on its capture's clock, in either case.
  uint64_t to_ns = UINT64_MAX;
  bool is_inside = true;  ///< It was alive during some of the span.
};

/// Steps are those nearest to the request for which there are checkpoints.
struct RunSpan : SpanRequest {
  SpanRequest asked;
  uint64_t resolution = 0;             ///< In nanoseconds or steps.
  uint64_t run_length = 0;             ///< Likewise.
  std::vector<ProcessSpan> processes;  ///< Indexed by ProcessId.
};

/// From here on, the job's only metric is `live`. Throws std::runtime_error for a span that the captures
/// cannot answer for.
void choose_span(Job& job, const SpanRequest& request);

/// "1.50 s" or "step 20".
std::string moment_text(const SpanRequest& span, uint64_t position);

/// "From 1.50 s to 3.50 s of 5.50 s, each to within 10 ms."
std::string span_text(const RunSpan& span);

}  // namespace memtally::analysis
