#include "report/text/live.hpp"

#include <absl/strings/str_split.h>
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <sstream>

#include "analysis/coverage.hpp"
#include "analysis/endings.hpp"
#include "analysis/overview.hpp"
#include "analysis/stacks/names.hpp"
#include "analysis/stacks/owners.hpp"
#include "analysis/units.hpp"

namespace memtally::report {
namespace live {
namespace {

using analysis::bytes_text;
using analysis::count_text;
using analysis::Job;
using analysis::Process;

std::string figures_line(const analysis::Selection& one, const LiveView& view) {
  const Job& job = one.job;
  const Process& process = *view.process;
  const bool running = is_running(job, process) && !process.timeline.empty();
  const capture::HeapTotals& totals = one.heap_of(process).totals;
  const char* mark = one.is_sampled() ? "~" : "";
  std::string line = running && process.peak_rss_bytes > 0
                         ? fmt::format("RSS {} (peak {})", bytes_text(process.timeline.back().rss_bytes),
                                       bytes_text(process.peak_rss_bytes))
                         : "peak RSS " + analysis::peak_rss_text(job.file_of(process).run, process);
  if (!process.not_recorded.empty()) return line + " · allocations are not recorded";
  if (!one.is_of_host()) line += " · heap " + one.heap;
  line += fmt::format(" · live {0}{1} (peak {0}{2}) · {0}{3}", mark, bytes_text(totals.leaked_bytes),
                      bytes_text(totals.peak_bytes), count_text(totals.allocations, "call"));
  if (running) line += fmt::format(", {}{}/s", mark, count_text(std::llround(view.allocations_per_second)));
  if (running && !process.devices.empty())
    line += " · devices " + bytes_text(process.timeline.back().device_bytes);
  return line;
}

/// RSS from the process's start until now, in eighths of a row.
void draw_rss(TerminalWriter& terminal, const Process& process, size_t width, long rows) {
  constexpr std::array kBlocks = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  const auto& points = process.timeline;
  if (points.size() < 2) return;
  const auto start = static_cast<double>(points.front().time_ns);
  const double span = static_cast<double>(points.back().time_ns) - start;
  std::vector<uint64_t> highs(width);
  for (size_t column = 0, next = 0; column < width; ++column) {
    const double end = start + span * static_cast<double>(column + 1) / static_cast<double>(width);
    // A point holds the highest value of the interval that ends at it.
    highs[column] = points[next].rss_bytes;
    while (next + 1 < points.size() && static_cast<double>(points[next].time_ns) < end) {
      highs[column] = std::max(highs[column], points[++next].rss_bytes);
    }
  }
  const auto top = static_cast<double>(std::max<uint64_t>(std::ranges::max(highs), 1));
  for (long row = rows - 1; row >= 0; --row) {
    std::string line;
    for (const uint64_t high : highs) {
      const long eighths = std::lround(static_cast<double>(high) / top * 8 * static_cast<double>(rows));
      line += kBlocks[std::clamp(eighths - 8 * row, 0L, 8L)];
    }
    terminal.line(line, Tone::accent);
  }
}

Grid sites_grid(const analysis::Selection& one, const LiveView& view) {
  // A whole "where" matters more than the columns after it.
  const bool has_via = view.style.width >= 105;
  const bool has_callers = view.style.width >= 150;
  // The first of the values orders the owners.
  std::vector<std::vector<analysis::StackValue>> values(1);
  Grid grid;
  for (size_t i = 0; i < kLiveColumns.size(); ++i) {
    values.push_back(stack_values(one, kLiveColumns[i].metric));
    const bool sorted = i == view.sorted_by;
    grid.columns.push_back({fmt::format("{}{}", sorted ? "▾" : "", kLiveColumns[i].title), Fit::number,
                            sorted ? Tone::strong : Tone::plain});
  }
  values[0] = values[view.sorted_by + 1];
  grid.columns.push_back({"where", Fit::name, Tone::accent});
  grid.columns.push_back({has_callers ? "through" : "through, or ← from", Fit::prose});
  grid.columns.push_back({"called from", Fit::prose, Tone::faint});

  for (const analysis::Owner& owner : owners(one.job.stacks, {values.begin(), values.end()})) {
    if (grid.rows.size() == view.height) break;
    std::vector<std::string> cells;
    for (size_t i = 0; i < kLiveColumns.size(); ++i) {
      const analysis::StackMetric metric = kLiveColumns[i].metric;
      const uint64_t value = owner.values[i + 1];
      const char* mark = is_estimate(one, metric) ? "~" : "";
      cells.push_back(value == 0 ? "-" : mark + value_text(info(metric).unit, value));
    }
    const analysis::Site& site = owner.site;
    const std::string callers = site.callers();
    // With room for one of the two, the callers stand in where there is no callee to name.
    const std::string via = has_callers || !site.via.empty() || callers.empty() ? site.via : "← " + callers;
    cells.insert(cells.end(), {site.head(), has_via ? via : "", has_callers ? callers : ""});
    grid.rows.push_back({std::move(cells)});
  }
  return grid;
}

void write_screen(TerminalWriter& terminal, const Job& job, const LiveView& view) {
  if (view.process == nullptr) return terminal.line(view.status + " · no process yet");
  const Process& process = *view.process;
  const analysis::Selection one(job, {&process}, view.heap);
  terminal.line(analysis::command_line(process.command), Tone::strong);
  std::string state = fmt::format("{} · {}", view.status, process_label(job, process));
  if (job.processes.size() > 1)
    state += fmt::format(", {} of {}", static_cast<size_t>(process.id) + 1, job.processes.size());
  state += " · " + analysis::duration_text(analysis::lifetime_ns(process));
  if (process.step_count > 0) state += " · step " + count_text(process.step_count);
  if (!is_running(job, process)) state += " · " + ending_text(job, process);
  if (one.is_sampled()) state += " · ~ marks estimates";
  terminal.line(state, Tone::faint);
  terminal.paragraph("", figures_line(one, view));
  draw_rss(terminal, process, view.style.width - 1, std::clamp(static_cast<long>(view.height) / 8, 1L, 5L));

  // While it is being written, the status says what the first warning would.
  const auto all = warnings(job);
  const size_t first = std::ranges::any_of(job.files, &analysis::CaptureFile::being_written) ? 1 : 0;
  constexpr size_t kMaxWarnings = 3;
  for (size_t i = first; i < std::min(all.size(), first + kMaxWarnings); ++i) {
    terminal.line("Warning: " + all[i], Tone::caution);
  }
  if (all.size() > first + kMaxWarnings) terminal.line("memtally report has more warnings", Tone::caution);
  terminal.gap();
  terminal.grid(sites_grid(one, view));
}

}  // namespace
}  // namespace live

std::vector<std::string> live_lines(const analysis::Job& job, const LiveView& view) {
  std::ostringstream out;
  TerminalWriter terminal(out, view.style);
  live::write_screen(terminal, job, view);
  std::vector<std::string> lines = absl::StrSplit(out.str(), '\n');
  lines.resize(std::min(lines.size() - 1, view.height));
  return lines;
}

}  // namespace memtally::report
