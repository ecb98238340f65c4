// The sections on what runtimes and frameworks say of their work.
#include <fmt/core.h>

#include "analysis/memory/buffers.hpp"
#include "analysis/work/operations.hpp"
#include "report/sections/sections.hpp"

namespace memtally::report {

Table tensors_table(const Subject& subject, bool with_views) {
  using analysis::BufferRow;
  auto rows = analysis::buffer_rows(subject.job().stacks, subject.process.buffers.at_peak);
  std::erase_if(rows, [&](const BufferRow& row) { return row.is_view && !with_views; });
  if (rows.empty()) return {};
  const auto totals = analysis::buffer_totals(rows);
  Table table{"Tensors at their peak",
              analysis::totals_text(totals),
              {{"bytes", "bytes", Kind::bytes, Column::bar},
               {"count", "count", Kind::count},
               {"type", "dtype", Kind::name},
               {"", "shape", Kind::name, Column::json_only},
               {"name", "name", Kind::name},
               {"operation", "op", Kind::name},
               {"where", "site", Kind::frame},
               {"pool", "", Kind::name, Column::detail},
               {"on", "device", Kind::aside, totals.size() > 1 ? 0 : Column::detail}},
              "",
              StackMetric::peak};
  const size_t shown =
      subject.extent.shown(kManyRows, rows, &BufferRow::bytes, static_cast<double>(rows[0].bytes));
  table.add_rows(rows, shown, [](const BufferRow& row) {
    return Row{row.is_view ? worded(row.bytes, fmt::format("({})", bytes_text(row.bytes))) : Cell{row.bytes},
               {row.count},
               worded(known(row.dtype).value, analysis::type_text(row)),
               known(row.shape),
               known(row.name),
               known(row.operation),
               known(row.site),
               {row.pool},
               known(row.device)};
  });
  // Host and devices are never added together.
  const auto rest = std::span(rows).subspan(shown);
  if (const auto sums = analysis::buffer_totals(rest); sums.size() == 1)
    table.rest = {{sums[0].bytes}, {sums[0].count}};
  if (std::ranges::any_of(std::span(rows).first(shown), &BufferRow::is_view)) {
    table.remarks.emplace_back("Those in brackets share their bytes with others, and are in no total.");
  } else if (const size_t views = std::ranges::count_if(rest, &BufferRow::is_view); views > 0) {
    table.remarks.push_back(fmt::format("The others include {}, in no total.", count_text(views, "view")));
  }
  return table;
}

Table pools_table(const Subject& subject) {
  auto pools = subject.process.buffers.pools;
  std::ranges::stable_sort(pools, std::greater{}, &capture::Pool::reserved_bytes);
  Table table{pools.empty() ? "" : "Pools",
              "",
              {{"reserved", "reserved_bytes", Kind::bytes, Column::bar},
               {"used", "peak_used_bytes", Kind::bytes, Column::bar},
               {"pool", "name", Kind::name},
               {"on", "device", Kind::name}},
              "The most that each pool or arena reserved, and the most of that which was in use."};
  table.add_rows(pools, subject.extent.rows_or(kFewRows), [](const capture::Pool& pool) {
    return Row{{pool.reserved_bytes}, {pool.peak_used_bytes}, {pool.name}, known(pool.device)};
  });
  return table;
}

Table operations_table(const Subject& subject) {
  using analysis::OperationRow;
  const auto all = operation_rows(subject.only());
  if (all.empty()) return {};
  const auto leading = leading_operations(all, subject.extent.rows_or(kManyRows));
  const bool are_nested =
      std::ranges::any_of(leading, [](const auto& row) { return row.time_ns != row.self_time_ns; });
  Table table{"Operations",
              "",
              {{"self time", "self_time_ns", Kind::duration, Column::bar},
               {"total", "time_ns", Kind::duration, are_nested ? 0 : Column::detail},
               {"calls", "calls", Kind::count},
               {"longest", "", Kind::duration, Column::detail},
               {"", "allocations", Kind::count, Column::json_only},
               {"allocated", "allocated_bytes", Kind::bytes, Column::bar},
               {"tensors at peak", "", Kind::bytes, Column::bar | Column::sparse},
               {"operation", "name", Kind::frame},
               {"kind", "is_phase", Kind::aside, Column::detail}},
              "Self time leaves out the operations inside each. So do allocations, except those of a phase.",
              StackMetric::op_time};
  if (leading.size() < all.size())
    table.note =
        fmt::format("{} of {}, those that lead by time or memory", leading.size(), count_text(all.size()));
  table.add_rows(leading, kEveryRow, [&](const OperationRow& row) {
    return Row{{row.self_time_ns},
               {row.time_ns},
               {row.calls},
               {row.max_time_ns},
               {row.allocations},
               {row.allocated_bytes, subject.job().is_sampled()},
               {row.peak_buffer_bytes},
               worded(row.name, analysis::operation_label(row)),
               worded(row.is_phase, row.category)};
  });
  return table;
}

Table counters_table(const Subject& subject) {
  const std::vector<capture::Counter>& counters = subject.process.counters;
  Table table{counters.empty() ? "" : "Counters",
              "",
              {{"value", "value", Kind::count},
               {"units", "", Kind::label},
               {"counter", "name", Kind::name},
               {"core", "core", Kind::count},
               {"category", "category", Kind::aside},
               {"description", "", Kind::aside, Column::detail}},
              "A running total's sum, or a level's last value."};
  table.add_rows(counters, subject.extent.rows_or(2 * kManyRows), [](const capture::Counter& counter) {
    return Row{{counter.value},    {counter.units},
               {counter.name},     known(std::optional<uint64_t>(counter.core)),
               {counter.category}, {counter.description == counter.name ? "" : counter.description}};
  });
  return table;
}

}  // namespace memtally::report
