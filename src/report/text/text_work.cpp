// The text report's sections on what runtimes, frameworks and devices say of their work.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <functional>

#include "analysis/memory/buffers.hpp"
#include "analysis/stacks/owners.hpp"
#include "analysis/work/devices.hpp"
#include "analysis/work/operations.hpp"
#include "report/text/text_sections.hpp"

namespace memtally::report::text {
namespace {

std::string bytes_or_blank(uint64_t bytes) { return bytes > 0 ? bytes_text(bytes) : ""; }

/// How many of a device's `items`, which are in order of `weight`, to show.
size_t device_rows(const Context& context, const auto& items, auto weight) {
  double whole = 0;
  for (const auto& item : items) whole += static_cast<double>(weight(item));
  return shown_count(context.options, kFewRows, items, weight, whole);
}

void write_pools(const Context& context, const Process& process) {
  auto pools = process.buffers.pools;
  std::ranges::stable_sort(pools, std::greater{}, &capture::Pool::reserved_bytes);
  Table table{{{"reserved"}, {"used"}, {"pool", Fit::name}, {"on", Fit::name}}};
  const size_t shown = std::min(pools.size(), context.rows(kFewRows));
  for (const capture::Pool& pool : std::span(pools).first(shown)) {
    table.add({bytes_text(pool.reserved_bytes), bytes_text(pool.peak_used_bytes), pool.name, pool.device});
  }
  add_rest_row(table, 2, pools.size() - shown);
  context.terminal.table(std::move(table));
}

/// "peak 1.00 MiB · 12 allocations · …", of what its source could observe.
std::string device_note(const capture::Device& device) {
  std::vector<std::string> parts;
  const auto counter = [&](std::string_view name) { return analysis::device_counter(device, name); };
  if (const auto peak = counter("peak_bytes")) parts.push_back("peak " + bytes_text(*peak));
  if (const auto count = counter("alloc_count")) parts.push_back(count_text(*count, "allocation"));
  const auto if_any = [&](std::string_view name, auto text, std::string_view words) {
    if (const uint64_t value = counter(name).value_or(0); value > 0) {
      parts.push_back(fmt::format("{} {}", text(value), words));
    }
  };
  const auto count = [](uint64_t value) { return count_text(value); };
  if_any("alloc_failed_count", count, "failed");
  if_any("alloc_reuse_count", count, "reused");
  if_any("leaked_bytes", bytes_text, "never freed");
  if (const auto launches = counter("executed_op_count")) {
    const uint64_t time = analysis::kernel_time_ns(device);
    parts.push_back(count_text(*launches, "launch", "launches") +
                    (time > 0 ? " in " + duration_text(time) : ""));
  }
  if_any("untimed_count", count, "without a time");
  if_any("pool_peak_bytes", bytes_text, "held by the driver's pools");
  if_any("pinned_peak_bytes", bytes_text, "pinned on the host");
  if_any("borrowed_peak_bytes", bytes_text, "borrowed from the host");
  if (const uint64_t time = analysis::device_start_up_ns(device); time > 0) {
    parts.push_back("start-up " + duration_text(time));
  }
  return fmt::to_string(fmt::join(parts, " · "));
}

void write_copiers(const Context& context, const capture::Device& device) {
  const auto all = owners(context.job.stacks,
                          {analysis::device_values(device, &capture::DeviceStack::transferred_bytes),
                           analysis::device_values(device, &capture::DeviceStack::transfers)},
                          context.options.depth);
  SiteTable table({{"copied"}, {"copies"}}, context.options);
  const size_t shown = device_rows(context, all, first_value);
  for (const analysis::Owner& owner : std::span(all).first(shown)) {
    table.add({bytes_text(owner.values[0]), count_text(owner.values[1])}, owner.site);
  }
  if (shown < all.size()) {
    const auto rest = summed_values(std::span(all).subspan(shown));
    table.add_rest({bytes_text(rest[0]), count_text(rest[1])}, all.size() - shown);
  }
  context.terminal.table(table.take());
}

/// A line each, so that the devices of a job's other workers are not hidden.
void write_other_devices(const Context& context, const Process& shown) {
  std::vector<std::pair<const Process*, const capture::Device*>> all;
  for (const Process* process : context.selection.processes) {
    if (process == &shown) continue;
    for (const capture::Device& device : process->devices) all.emplace_back(process, &device);
  }
  if (all.empty()) return;
  const auto peak = [](const auto& each) { return analysis::device_peak_bytes(*each.second); };
  std::ranges::stable_sort(all, std::greater{}, peak);
  context.terminal.heading("Devices in other processes");
  Table table{{{"peak"}, {"computing"}, {"device", Fit::name, Tone::accent}, {"process", Fit::name}}};
  for (const auto& each : std::span(all).first(std::min(all.size(), context.rows(2 * kManyRows)))) {
    table.add({bytes_text(peak(each)), duration_text(analysis::kernel_time_ns(*each.second)),
               analysis::device_label(*each.second), process_label(context.job, *each.first)});
  }
  add_rest_row(table, 2, all.size() - table.rows.size());
  context.terminal.table(std::move(table));
}

void write_device(const Context& context, const Process& process, const capture::Device& device) {
  TerminalWriter& terminal = context.terminal;
  terminal.heading(context.title_for("Device " + analysis::device_label(device), process));
  terminal.paragraph("  ", device_note(device));

  const auto all = owners(context.job.stacks,
                          {analysis::device_values(device, &capture::DeviceStack::peak_bytes),
                           analysis::device_values(device, &capture::DeviceStack::leaked_bytes)},
                          context.options.depth);
  SiteTable memory({{"at peak"}, {"never freed"}}, context.options);
  // A leak has a row even if it held little at the peak.
  const bool leaks = std::ranges::any_of(all, [](const auto& owner) { return owner.values[1] > 0; });
  const size_t shown =
      leaks ? std::min(all.size(), context.rows(kManyRows)) : device_rows(context, all, first_value);
  for (const analysis::Owner& owner : std::span(all).first(shown)) {
    memory.add({bytes_text(owner.values[0]), bytes_or_blank(owner.values[1])}, owner.site);
  }
  if (shown < all.size()) {
    const auto rest = summed_values(std::span(all).subspan(shown));
    memory.add_rest({bytes_text(rest[0]), bytes_or_blank(rest[1])}, all.size() - shown);
  }
  terminal.table(memory.take());

  Table copies{{{"time"}, {"copies"}, {"bytes"}, {"bandwidth"}, {"", Fit::whole}}};
  for (const analysis::Traffic& traffic : analysis::traffic_of(device)) {
    const auto speed = traffic.bytes_per_second();
    copies.add({speed ? duration_text(traffic.time_ns) : "", count_text(traffic.count),
                bytes_text(traffic.bytes), speed ? bytes_text(*speed) + "/s" : "",
                std::string(traffic.direction)});
  }
  terminal.table(std::move(copies));
  write_copiers(context, device);

  const auto kernels = analysis::kernels_by_time(device);
  Table hitters{{{"time"}, {"launches"}, {"kernel", Fit::name, Tone::accent}}};
  const size_t shown_kernels =
      shown_count(context.options, kManyRows, kernels, std::mem_fn(&capture::Kernel::time_ns),
                  static_cast<double>(analysis::kernel_time_ns(device)));
  for (const capture::Kernel& kernel : std::span(kernels).first(shown_kernels)) {
    hitters.add({duration_text(kernel.time_ns), count_text(kernel.launches), kernel.name});
  }
  add_rest_row(hitters, 2, kernels.size() - hitters.rows.size());
  terminal.table(std::move(hitters));

  const auto operations = analysis::device_operations_by_time(device);
  Table by_operation{
      {{"computing"}, {"copying"}, {"copied"}, {"allocated"}, {"for operation", Fit::name, Tone::accent}}};
  const auto busy_ns = [](const auto& each) { return each.kernel_time_ns + each.transfer_time_ns; };
  for (const auto& each : std::span(operations).first(device_rows(context, operations, busy_ns))) {
    by_operation.add({duration_text(each.kernel_time_ns), duration_text(each.transfer_time_ns),
                      bytes_text(each.transferred_bytes), bytes_text(each.allocated_bytes), each.name});
  }
  add_rest_row(by_operation, 4, operations.size() - by_operation.rows.size());
  terminal.table(std::move(by_operation));
}

}  // namespace

void write_buffers(const Context& context) {
  const Process* process = context.process_with([](const Process& each) -> uint64_t {
    return each.buffers.at_peak.size() + each.buffers.pools.size();
  });
  if (process == nullptr) return;
  const auto rows = analysis::buffer_rows(context.job.stacks, process->buffers.at_peak);
  const auto totals = analysis::buffer_totals(rows);
  context.terminal.heading(context.title_for("Tensors at their peak", *process),
                           analysis::totals_text(totals));

  Table table{{{"bytes"},
               {"count"},
               {"type", Fit::name},
               {"name", Fit::name},
               {"operation", Fit::name},
               {"where", Fit::name, Tone::accent},
               {"on", Fit::prose, Tone::faint}}};
  const size_t shown = shown_count(context.options, kManyRows, rows, std::mem_fn(&analysis::BufferRow::bytes),
                                   rows.empty() ? 0 : static_cast<double>(rows[0].bytes));
  for (const analysis::BufferRow& row : std::span(rows).first(shown)) {
    table.add({row.is_view ? fmt::format("({})", bytes_text(row.bytes)) : bytes_text(row.bytes),
               count_text(row.count), analysis::type_text(row), row.name, row.operation, row.site,
               totals.size() > 1 ? row.device : ""});
  }
  if (shown < rows.size()) {
    // Host and devices are never added together.
    const auto rest = analysis::buffer_totals(std::span(rows).subspan(shown));
    const bool adds_up = rest.size() == 1;
    const size_t views = std::ranges::count_if(std::span(rows).subspan(shown), &analysis::BufferRow::is_view);
    table.add({adds_up ? bytes_text(rest[0].bytes) : "", adds_up ? count_text(rest[0].count) : "",
               rest_text(rows.size() - shown),
               views == 0 ? "" : fmt::format("({} among them)", count_text(views, "view"))});
  }
  context.terminal.table(std::move(table));
  if (std::ranges::any_of(std::span(rows).first(shown), &analysis::BufferRow::is_view)) {
    context.terminal.note("Those in brackets share their bytes with others, and are in no total.");
  }
  write_pools(context, *process);
}

void write_operations(const Context& context) {
  const Process* process =
      context.process_with([](const Process& each) -> uint64_t { return each.operations.size(); });
  if (process == nullptr) return;
  const auto all = operation_rows(analysis::Selection(context.job, *process));
  const auto leading = leading_operations(all, context.rows(kManyRows));
  context.terminal.heading(
      context.title_for("Operations", *process),
      leading.size() < all.size()
          ? fmt::format("{} of {}, those that lead by time or memory", leading.size(), count_text(all.size()))
          : "");
  Table table{{{"self time"},
               {"total"},
               {"calls"},
               {"allocated"},
               {"tensors at peak"},
               {"operation", Fit::name, Tone::accent}}};
  const bool nested =
      std::ranges::any_of(leading, [](const auto& row) { return row.time_ns != row.self_time_ns; });
  for (const analysis::OperationRow& row : leading) {
    table.add({duration_text(row.self_time_ns), nested ? duration_text(row.time_ns) : "",
               count_text(row.calls), context.estimate(bytes_text(row.allocated_bytes)),
               bytes_or_blank(row.peak_buffer_bytes), row.is_phase ? row.name + " (phase)" : row.name});
  }
  context.terminal.table(std::move(table));
}

void write_devices(const Context& context) {
  const Process* process = context.process_with([](const Process& each) -> uint64_t {
    return each.devices.size() + analysis::device_peak_bytes(each);
  });
  if (process == nullptr) return;
  for (const capture::Device& device : process->devices) write_device(context, *process, device);
  write_other_devices(context, *process);
}

void write_counters(const Context& context) {
  const Process* process =
      context.process_with([](const Process& each) -> uint64_t { return each.counters.size(); });
  if (process == nullptr) return;
  context.terminal.heading(context.title_for("Counters", *process));
  Table table{{{}, {"", Fit::name}, {"", Fit::name, Tone::accent}, {"", Fit::prose, Tone::faint}}};
  const size_t shown = std::min(process->counters.size(), context.rows(2 * kManyRows));
  for (const capture::Counter& counter : std::span(process->counters).first(shown)) {
    table.add({analysis::number_text(counter.value), counter.units,
               counter.core ? fmt::format("{} (core {})", counter.name, *counter.core) : counter.name,
               counter.category});
  }
  add_rest_row(table, 2, process->counters.size() - shown);
  context.terminal.table(std::move(table));
}

}  // namespace memtally::report::text
