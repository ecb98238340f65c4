// The figures that exist per stack.
#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "analysis/job.hpp"

namespace memtally::analysis {

enum class StackMetric : uint8_t {
  allocations,
  allocated,
  peak,
  leaked,
  live,
  temporary,
  resident,
  growth,
  op_time,
  device_peak,
  device_time,
  transferred,
};

enum class Unit : uint8_t { count, bytes, nanoseconds };

/// The enumerator's name.
constexpr std::string_view unit_name(Unit unit) {
  return unit == Unit::count ? "count" : unit == Unit::bytes ? "bytes" : "nanoseconds";
}

struct StackMetricInfo {
  StackMetric metric;
  std::string_view name;  ///< As --metric spells it.
  Unit unit;
  std::string_view description;
};

/// Indexed by Metric.
constexpr std::array<StackMetricInfo, 12> kStackMetrics = {{
    {StackMetric::allocations, "allocations", Unit::count, "Calls that allocated"},
    {StackMetric::allocated, "allocated", Unit::bytes, "Bytes that those calls asked for"},
    {StackMetric::peak, "peak", Unit::bytes, "Bytes live at the heap's highest total"},
    {StackMetric::leaked, "leaked", Unit::bytes, "Bytes live when the process ended"},
    {StackMetric::live, "live", Unit::bytes, "Bytes live at the end of the span that were not at its start"},
    {StackMetric::temporary, "temporary", Unit::count, "Blocks freed before their thread's next allocation"},
    {StackMetric::resident, "resident", Unit::bytes, "Resident bytes at peak RSS, mapped files included"},
    {StackMetric::growth, "growth", Unit::bytes, "Bytes gained by stacks that keep growing"},
    {StackMetric::op_time, "op-time", Unit::nanoseconds, "Time in operations"},
    {StackMetric::device_peak, "device-peak", Unit::bytes, "Device bytes live at that device's peak"},
    {StackMetric::device_time, "device-time", Unit::nanoseconds, "Time on devices"},
    {StackMetric::transferred, "transferred", Unit::bytes, "Bytes copied to and from devices"},
}};

constexpr const StackMetricInfo& info(StackMetric metric) {
  return kStackMetrics[static_cast<size_t>(metric)];
}

/// Those that every heap has.
constexpr bool is_of_any_heap(StackMetric metric) {
  return metric <= StackMetric::growth && metric != StackMetric::resident;
}

/// The host's heap has all of them, and a span has `live` alone.
bool has_metric(const Selection& selection, StackMetric metric);
/// Without a span, `live` is left out, since it would repeat `leaked`.
std::vector<StackMetricInfo> metrics_of(const Selection& selection);

/// Whether --sample has made this metric an estimate, which every output must then say.
bool is_estimate(const Selection& selection, StackMetric metric);

/// The stacks whose value is not zero, each once and in the order of their ids, summed over the processes.
std::vector<StackValue> stack_values(const Selection& selection, StackMetric metric);

/// What a heap's folded stacks come to.
capture::HeapTotals folded_totals(const Job& job, const Heap& heap);

/// "1,234", "1.50 KiB" or "850 ns".
std::string value_text(Unit unit, double value);

uint64_t total_of(std::span<const StackValue> values);

}  // namespace memtally::analysis
