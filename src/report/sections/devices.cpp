// The sections on what devices did. Their memory is in the sections of heap.cpp.
#include "analysis/work/devices.hpp"

#include <fmt/format.h>

#include "report/sections/sections.hpp"

namespace memtally::report {
namespace {

using capture::Device;

/// Adds `row_of(item)` for the leading items of each device, and names the device if there are several.
Table for_each_device(const Subject& subject, Devices devices, Table table, auto items_of, size_t usual,
                      auto weight, auto row_of) {
  table.columns.push_back({"device", "", Kind::aside});
  for (const Device& device : devices) {
    const auto items = items_of(device);
    table.add_rows(items, subject.extent.shown(usual, items, weight), [&](const auto& item) {
      Row row = row_of(item);
      if (devices.size() > 1) row.push_back({analysis::heap_of(subject.process, device).name});
      return row;
    });
  }
  return table;
}

}  // namespace

std::string device_summary(const Device& device) {
  std::vector<std::string> parts;
  const auto counter = [&](std::string_view name) { return analysis::device_counter(device, name); };
  const auto add_if_any = [&](std::string_view name, std::string_view words) {
    if (const uint64_t value = counter(name).value_or(0); value > 0)
      parts.push_back(fmt::format("{} {}", value_text(analysis::device_counter_unit(name), value), words));
  };
  if (const auto peak = counter("peak_bytes")) parts.push_back("peak " + bytes_text(*peak));
  if (const auto count = counter("alloc_count")) parts.push_back(count_text(*count, "allocation"));
  const uint64_t recovered = counter("alloc_recovered_count").value_or(0);
  if (const uint64_t failed = counter("alloc_failed_count").value_or(0); failed > recovered)
    parts.push_back(count_text(failed - recovered) + " failed");
  add_if_any("alloc_recovered_count", "refused and recovered");
  add_if_any("alloc_reuse_count", "reused");
  add_if_any("leaked_bytes", "never freed");
  if (const auto launches = counter("executed_op_count")) {
    const uint64_t time = analysis::kernel_time_ns(device);
    parts.push_back(count_text(*launches, "launch", "launches") +
                    (time > 0 ? " in " + duration_text(time) : ""));
    if (const uint64_t busy = counter("kernel_busy_time").value_or(0);
        busy > 0 && busy < time && duration_text(busy) != duration_text(time))
      parts.back() += fmt::format(", which overlap to {}", duration_text(busy));
  } else {
    parts.emplace_back("kernels and copies not recorded");
  }
  add_if_any("untimed_count", "without a time");
  add_if_any("pool_peak_bytes", "held by the driver's pools");
  add_if_any("pinned_peak_bytes", "pinned on the host");
  add_if_any("borrowed_peak_bytes", "borrowed from the host");
  if (const uint64_t time = analysis::device_start_up_ns(device); time > 0)
    parts.push_back("start-up " + duration_text(time));
  return fmt::to_string(fmt::join(parts, " · "));
}

Table devices_table(const Subject& subject, const Selection& processes) {
  std::vector<std::pair<const Process*, const Device*>> all;
  for (const Process* process : processes.processes) {
    for (const Device& device : process->devices) all.emplace_back(process, &device);
  }
  std::ranges::stable_sort(all, std::greater{},
                           [](const auto& each) { return analysis::device_peak_bytes(*each.second); });
  Table table{all.empty() ? "" : "Devices",
              "",
              {{"peak", "", Kind::bytes, Column::bar},
               {"never freed", "", Kind::bytes, Column::detail},
               {"allocations", "", Kind::count, Column::detail},
               {"launches", "", Kind::count, Column::detail},
               {"computing", "", Kind::duration},
               {"copied in", "", Kind::bytes, Column::detail},
               {"copied out", "", Kind::bytes, Column::detail},
               {"device", "", Kind::name},
               {"process", "", Kind::name}},
              "A blank is a figure that the device's API does not show."};
  table.add_rows(all, subject.extent.rows_or(2 * kManyRows), [&](const auto& each) {
    const Process& process = *each.first;
    const Device& device = *each.second;
    const auto counter = [&](const char* name) { return known(analysis::device_counter(device, name)); };
    return Row{counter("peak_bytes"),
               counter("leaked_bytes"),
               counter("alloc_count"),
               counter("executed_op_count"),
               analysis::device_counter(device, "executed_op_count") ? Cell{analysis::kernel_time_ns(device)}
                                                                     : Cell(),
               counter("to_device_bytes"),
               counter("from_device_bytes"),
               {.value = analysis::device_label(device), .link = &analysis::heap_of(process, device)},
               {&process == &subject.process ? "" : process_label(processes.job, process)}};
  });
  return table;
}

Table copies_table(const Subject& subject, Devices devices) {
  return for_each_device(
      subject, devices,
      {"Copies",
       "",
       {{"time", "", Kind::duration, Column::sparse},
        {"copies", "", Kind::count},
        {"bytes", "", Kind::bytes, Column::bar},
        {"bandwidth", "", Kind::bytes},
        {"", "", Kind::label}}},
      analysis::traffic_of, kManyRows, [](const analysis::Traffic&) { return 1; },
      [](const analysis::Traffic& traffic) {
        const auto speed = traffic.bytes_per_second();
        return Row{{traffic.time_ns},
                   {traffic.count},
                   {traffic.bytes},
                   speed ? worded(*speed, bytes_text(*speed) + "/s") : Cell(),
                   {std::string(traffic.direction)}};
      });
}

Table copiers_table(const Subject& subject, const Device& device) {
  const auto found =
      analysis::leaders(subject.job().stacks,
                        {analysis::device_values(device, &capture::DeviceStack::transferred_bytes),
                         analysis::device_values(device, &capture::DeviceStack::transfers)},
                        subject.extent.rows_or(kFewRows), subject.extent.depth);
  Table table{"Copiers", "", {{"copied", "", Kind::bytes}, {"copies", "", Kind::count}}};
  add_owners(table, found, subject.extent.shown(kFewRows, found.owners, first_value));
  return table;
}

Table kernels_table(const Subject& subject, Devices devices) {
  return for_each_device(
      subject, devices,
      {"Kernels",
       "",
       {{"time", "time_ns", Kind::duration, Column::bar},
        {"launches", "launches", Kind::count},
        {"kernel", "name", Kind::frame}},
       "Time on the device. Kernels can overlap, so the sum can be more than the time that passed.",
       StackMetric::device_time},
      analysis::kernels_by_time, kManyRows, &capture::Kernel::time_ns, [](const capture::Kernel& kernel) {
        return Row{{kernel.time_ns}, {kernel.launches}, {kernel.name}};
      });
}

Table device_work_table(const Subject& subject, Devices devices) {
  using Work = capture::DeviceOperation;
  return for_each_device(
      subject, devices,
      {"Device work",
       "",
       {{"computing", "kernel_time_ns", Kind::duration, Column::bar},
        {"copying", "transfer_time_ns", Kind::duration, Column::bar},
        {"launches", "launches", Kind::count, Column::detail},
        {"copies", "transfers", Kind::count, Column::detail},
        {"copied", "transferred_bytes", Kind::bytes},
        {"allocated", "allocated_bytes", Kind::bytes},
        {"for operation", "name", Kind::frame}},
       "What the device did for each of the host's operations."},
      analysis::device_operations_by_time, kFewRows,
      [](const Work& work) { return work.kernel_time_ns + work.transfer_time_ns; },
      [](const Work& work) {
        return Row{{work.kernel_time_ns},    {work.transfer_time_ns}, {work.launches}, {work.transfers},
                   {work.transferred_bytes}, {work.allocated_bytes},  {work.name}};
      });
}

}  // namespace memtally::report
