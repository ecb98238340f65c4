// The figures that exist per stack.
#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "analysis/job.hpp"

namespace memtally::analysis {

enum class Metric : uint8_t {
  allocations,
  allocated,
  peak,
  leaked,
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

struct MetricInfo {
  Metric metric;
  std::string_view name;  ///< As --metric spells it.
  Unit unit;
  std::string_view description;
};

/// Indexed by Metric.
constexpr std::array<MetricInfo, 11> kMetrics = {{
    {Metric::allocations, "allocations", Unit::count, "Calls that allocated"},
    {Metric::allocated, "allocated", Unit::bytes, "Bytes that those calls asked for"},
    {Metric::peak, "peak", Unit::bytes, "Bytes live at the process's highest total"},
    {Metric::leaked, "leaked", Unit::bytes, "Bytes live when the process ended"},
    {Metric::temporary, "temporary", Unit::count, "Blocks freed before their thread's next allocation"},
    {Metric::resident, "resident", Unit::bytes, "Resident bytes at peak RSS, mapped files included"},
    {Metric::growth, "growth", Unit::bytes, "Bytes gained by stacks that keep growing"},
    {Metric::op_time, "op-time", Unit::nanoseconds, "Time in operations"},
    {Metric::device_peak, "device-peak", Unit::bytes, "Device bytes live at that device's peak"},
    {Metric::device_time, "device-time", Unit::nanoseconds, "Time on devices"},
    {Metric::transferred, "transferred", Unit::bytes, "Bytes copied to and from devices"},
}};

constexpr const MetricInfo& info(Metric metric) { return kMetrics[static_cast<size_t>(metric)]; }

/// Whether --sample has made this metric an estimate, which every output must then say.
bool is_estimate(const Job& job, Metric metric);

/// The stacks whose value is not zero, each once and in the order of their ids, summed over the processes.
std::vector<StackValue> stack_values(const Selection& selection, Metric metric);

/// "1,234", "1.50 KiB" or "850 ns".
std::string value_text(Unit unit, double value);

uint64_t total_of(std::span<const StackValue> values);

}  // namespace memtally::analysis
