#include "analysis/run_span.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "analysis/job.hpp"
#include "analysis/memory/timeline.hpp"
#include "analysis/units.hpp"

namespace memtally::analysis {
namespace {

[[noreturn]] void refuse_span(const std::string& reason) { throw std::runtime_error(reason); }

std::string job_name(const Job& job) { return job.files.size() == 1 ? job.files[0].path : "the job"; }

uint64_t widest_interval(const Process& process, capture::Checkpoints Heap::*which) {
  uint64_t width = 0;
  for (const Heap* heap : heaps_of(process)) width = std::max(width, (heap->*which).width);
  return width;
}

ProcessSpan between_times(const Process& process, uint64_t from_ns, std::optional<uint64_t> to_ns) {
  const uint64_t last_ns = to_ns.value_or(UINT64_MAX);
  return {false, from_ns, to_ns, from_ns, last_ns, process.start_ns <= last_ns && process.end_ns >= from_ns};
}

void place_times(const Job& job, RunSpan& span) {
  uint64_t last_end_ns = 0;
  for (const Process& process : job.processes) {
    const uint64_t offset_ns = clock_offset_ns(job, process);
    last_end_ns = std::max(last_end_ns, offset_ns + process.end_ns);
    span.run_length =
        std::max({span.run_length, last_end_ns, offset_ns + job.file_of(process).run.duration_ns});
  }
  const auto refuse_late = [&](const char* option, uint64_t time_ns) {
    refuse_span(fmt::format("{} {} is outside the run: {} ends at {}", option, duration_text(time_ns),
                            job_name(job), duration_text(last_end_ns)));
  };
  if (span.from && *span.from >= last_end_ns) refuse_late("--from", *span.from);
  // People type the length that a report has shown them, which is rounded.
  if (span.to > span.run_length + span.run_length / 200) refuse_late("--to", *span.to);
  if (span.to >= last_end_ns) span.to.reset();
  span.run_length = last_end_ns;

  for (const Process& process : job.processes) {
    const auto local = [offset_ns = clock_offset_ns(job, process)](uint64_t time_ns) {
      return time_ns - std::min(time_ns, offset_ns);
    };
    const ProcessSpan& own = span.processes.emplace_back(between_times(
        process, local(span.from.value_or(0)), span.to ? std::optional(local(*span.to)) : std::nullopt));
    if (own.is_inside) span.resolution = std::max(span.resolution, widest_interval(process, &Heap::by_time));
  }
  if (span.from && span.to && *span.to - *span.from < span.resolution) {
    refuse_span(fmt::format("the span is shorter than the resolution of {}, which is {}; choose a longer one",
                            job_name(job), duration_text(span.resolution)));
  }
}

uint64_t time_of_mark(const Process& process, uint64_t step) {
  if (step == 0) return process.start_ns;
  const auto mark = std::ranges::lower_bound(process.steps, step, {}, &capture::StepMark::number);
  return mark == process.steps.end() ? process.end_ns : mark->time_ns;
}

void place_steps(const Job& job, RunSpan& span) {
  // In each capture, the process that got furthest says when the steps were.
  std::vector<const Process*> leaders;
  span.run_length = UINT64_MAX;
  span.resolution = 1;
  for (const CaptureFile& file : job.files) {
    const auto processes = job.processes_of(file);
    const auto leader = std::ranges::max_element(processes, {}, &Process::step_count);
    if (leader == processes.end() || leader->step_count == 0)
      refuse_span(fmt::format("{} has no steps; give times, such as --from 2s", file.path));
    if (span.from >= leader->step_count || span.to > leader->step_count) {
      const bool is_from = span.from >= leader->step_count;
      refuse_span(fmt::format("{} step {} is outside the run: {} ends with step {}",
                              is_from ? "--from" : "--to", is_from ? *span.from : *span.to, file.path,
                              leader->step_count));
    }
    leaders.push_back(&*leader);
    span.run_length = std::min(span.run_length, leader->step_count);
  }
  for (const Process& process : job.processes)
    span.resolution = std::max(span.resolution, widest_interval(process, &Heap::by_step));

  const uint64_t width = span.resolution;
  const auto nearest = [&](uint64_t step) {
    return std::min((step + width / 2) / width, span.run_length / width) * width;
  };
  const uint64_t from = nearest(span.from.value_or(0)), to = nearest(span.to.value_or(span.run_length));
  if (from >= to) {
    refuse_span(fmt::format("the span is shorter than the resolution of {}, which is {}; choose a longer one",
                            job_name(job), count_text(width, "step")));
  }
  if (span.from) span.from = from;
  span.to = to;

  for (const Process& process : job.processes) {
    const bool has_steps = process.step_count >= to;
    const Process& clock = has_steps ? process : *leaders[&job.file_of(process) - job.files.data()];
    const uint64_t from_ns = from == 0 ? 0 : time_of_mark(clock, from), to_ns = time_of_mark(clock, to);
    span.processes.push_back(has_steps ? ProcessSpan{true, from, to, from_ns, to_ns}
                                       : between_times(process, from_ns, to_ns));
  }
}

}  // namespace

void choose_span(Job& job, const SpanRequest& request) {
  for (const CaptureFile& file : job.files) {
    if (file.format >= 3) continue;
    refuse_span(fmt::format(
        "{} is of format {}, which has only the peak and the end; record it again to use --from and --to",
        file.path, file.format));
  }
  if (request.from && request.to && *request.from >= *request.to) {
    refuse_span(fmt::format("--from must come before --to, and {} is not before {}",
                            moment_text(request, *request.from), moment_text(request, *request.to)));
  }
  RunSpan span{request, request};
  request.is_in_steps ? place_steps(job, span) : place_times(job, span);
  if (std::ranges::none_of(span.processes, &ProcessSpan::is_inside))
    refuse_span(
        fmt::format("no process of {} was running during the span; choose a later --to", job_name(job)));
  job.span = std::move(span);
}

std::string moment_text(const SpanRequest& span, uint64_t position) {
  if (span.is_in_steps) return "step " + count_text(position);
  return position == 0 ? "0 s" : duration_text(position);
}

std::string span_text(const RunSpan& span) {
  const std::string ends =
      fmt::format("From {} to {}", span.from ? moment_text(span, *span.from) : "the start",
                  span.to ? moment_text(span, *span.to) : "the end");
  if (!span.is_in_steps) {
    return fmt::format("{}{} {}{}.", ends, span.to ? " of" : ", at", duration_text(span.run_length),
                       span.resolution > 0 ? ", to within " + duration_text(span.resolution) : "");
  }
  const bool is_as_asked = span.from == span.asked.from && span.to == span.asked.to.value_or(span.run_length);
  return fmt::format(
      "{} of {}{}.", ends, count_text(span.run_length),
      is_as_asked ? "" : fmt::format(": the nearest that were kept, at one in every {}", span.resolution));
}

}  // namespace memtally::analysis
