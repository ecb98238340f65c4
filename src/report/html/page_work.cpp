// The page's tables of what runtimes, frameworks and devices say of their work.
#include <fmt/format.h>

#include "analysis/memory/buffers.hpp"
#include "analysis/work/devices.hpp"
#include "analysis/work/operations.hpp"
#include "report/html/page_parts.hpp"

namespace memtally::report::page {
namespace {

using capture::Device;

Table tensors_table(const Subject& subject) {
  const auto rows = buffer_rows(subject.job.stacks, subject.process.buffers.at_peak);
  Table table{"Tensors",
              fmt::format("Live at their peak: {}.", analysis::totals_text(analysis::buffer_totals(rows))),
              {{"Bytes", "bar"},
               {"Count"},
               {"Type", "code"},
               {"Name", "code"},
               {"Operation", "code"},
               {"Where", "site"},
               {"Pool", "text"},
               {"Device", "text"},
               {"Shares", "faint"}},
              StackMetric::peak};
  add_rows(table, rows, subject.room.rows, [](const analysis::BufferRow& row) {
    return Row{bytes_cell(row.bytes),
               count_cell(row.count),
               {analysis::type_text(row)},
               {row.name},
               {row.operation},
               {row.site},
               {row.pool},
               {row.device},
               {row.is_view ? "a view, in no total" : ""}};
  });
  return table;
}

Table pools_table(const Subject& subject) {
  Table table{"Pools",
              "The most that each pool or arena reserved, and the most of that which was in use.",
              {{"Reserved", "bar"}, {"Used", "bar"}, {"Pool", "code"}, {"Device", "text"}}};
  add_rows(table, subject.process.buffers.pools, subject.room.rows, [](const capture::Pool& pool) {
    return Row{bytes_cell(pool.reserved_bytes), bytes_cell(pool.peak_used_bytes), {pool.name}, {pool.device}};
  });
  return table;
}

Table operations_table(const Subject& subject) {
  Table table{"Operations",
              "Self time and allocations leave out the operations inside each.",
              {{"Self time", "bar"},
               {"Total"},
               {"Calls"},
               {"Longest"},
               {"Allocated", "bar"},
               {"Tensors at peak", "bar"},
               {"Operation", "site"},
               {"Kind", "faint"}},
              StackMetric::op_time};
  const auto all = operation_rows(subject.selection());
  for (const analysis::OperationRow& row : leading_operations(all, subject.room.rows)) {
    table.rows.push_back({time_cell(row.self_time_ns),
                          time_cell(row.time_ns),
                          count_cell(row.calls),
                          time_cell(row.max_time_ns),
                          bytes_cell(row.allocated_bytes, subject.is_sampled()),
                          bytes_cell(row.peak_buffer_bytes),
                          {row.name},
                          {row.is_phase ? "phase" : row.category}});
  }
  table.left_out = all.size() - table.rows.size();
  return table;
}

/// Adds `row_of(item)`, then the device's name, for the items of each device.
Table per_device(const Subject& subject, Table table, auto items_of, auto row_of) {
  table.columns.push_back({"Device", "faint"});
  const std::vector<Device>& devices = subject.process.devices;
  for (size_t index = 0; index < devices.size(); ++index) {
    add_rows(table, items_of(devices[index]), subject.room.rows, [&](const auto& item) {
      Row row = row_of(item);
      row.push_back({fmt::format("{}: {} ({})", index, devices[index].name, devices[index].api)});
      return row;
    });
  }
  return table;
}

Table devices_table(const Subject& subject) {
  return per_device(
      subject,
      {"Devices",
       "A blank is zero, or a figure that the device's API does not show.",
       {{"Peak", "bar"},
        {"Never freed"},
        {"Allocations"},
        {"Launches"},
        {"Kernel time"},
        {"Copied in"},
        {"Copied out"}}},
      [](const Device& device) { return std::span(&device, 1); },
      [](const Device& device) {
        const auto value = [&](const char* name) {
          return analysis::device_counter(device, name).value_or(0);
        };
        return Row{bytes_cell(value("peak_bytes")),
                   bytes_cell(value("leaked_bytes")),
                   count_cell(value("alloc_count")),
                   count_cell(value("executed_op_count")),
                   time_cell(analysis::kernel_time_ns(device)),
                   bytes_cell(value("to_device_bytes")),
                   bytes_cell(value("from_device_bytes"))};
      });
}

Table kernels_table(const Subject& subject) {
  return per_device(subject,
                    {"Kernels",
                     "Time on the device.",
                     {{"Time", "bar"}, {"Launches"}, {"Kernel", "site"}},
                     StackMetric::device_time},
                    analysis::kernels_by_time, [](const capture::Kernel& kernel) {
                      return Row{time_cell(kernel.time_ns), count_cell(kernel.launches), {kernel.name}};
                    });
}

Table copies_table(const Subject& subject) {
  return per_device(
      subject, {"Copies", "", {{"Bytes", "bar"}, {"Copies"}, {"Time"}, {"Bandwidth"}, {"Direction", "text"}}},
      analysis::traffic_of, [](const analysis::Traffic& traffic) {
        const auto speed = traffic.bytes_per_second();
        return Row{bytes_cell(traffic.bytes),
                   count_cell(traffic.count),
                   time_cell(traffic.time_ns),
                   {speed ? bytes_text(*speed) + "/s" : "", speed},
                   {std::string(traffic.direction)}};
      });
}

Table device_work_table(const Subject& subject) {
  return per_device(subject,
                    {"Device work",
                     "What the device did for each of the host's operations.",
                     {{"Computing", "bar"},
                      {"Copying", "bar"},
                      {"Launches"},
                      {"Copied"},
                      {"Allocated"},
                      {"Operation", "code"}}},
                    analysis::device_operations_by_time, [](const capture::DeviceOperation& each) {
                      return Row{time_cell(each.kernel_time_ns),   time_cell(each.transfer_time_ns),
                                 count_cell(each.launches),        bytes_cell(each.transferred_bytes),
                                 bytes_cell(each.allocated_bytes), {each.name}};
                    });
}

Table counters_table(const Subject& subject) {
  Table table{"Counters",
              "A running total's sum, or a level's last value.",
              {{"Value"},
               {"Units", "text"},
               {"Counter", "code"},
               {"Core"},
               {"Category", "text"},
               {"Description", "faint"}}};
  add_rows(table, subject.process.counters, subject.room.rows, [](const capture::Counter& counter) {
    return Row{figure_cell(Unit::count, counter.value),
               {counter.units},
               {counter.name},
               counter.core ? figure_cell(Unit::count, *counter.core) : Cell{},
               {counter.category},
               {counter.description == counter.name ? "" : counter.description}};
  });
  return table;
}

}  // namespace

void add_work_tables(const Subject& subject, std::vector<Table>& tables) {
  for (const auto make : {tensors_table, pools_table, operations_table, devices_table, kernels_table,
                          copies_table, device_work_table, counters_table}) {
    tables.push_back(make(subject));
  }
}

}  // namespace memtally::report::page
