// Sums and text forms of a device's figures.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <iterator>

#include "accounting/device_events.hpp"

namespace memtally {
namespace {

struct DeviceCounterField {
  std::string_view name;
  uint64_t DeviceCounters::*member;
};

#define MEMTALLY_FIELD(name) \
  { #name, &DeviceCounters::name }
constexpr DeviceCounterField kDeviceCounterFields[] = {
    MEMTALLY_FIELD(device_init_time),
    MEMTALLY_FIELD(library_init_time),
    MEMTALLY_FIELD(executed_op_count),
    MEMTALLY_FIELD(executed_op_time),
    MEMTALLY_FIELD(alloc_count),
    MEMTALLY_FIELD(alloc_time),
    MEMTALLY_FIELD(alloc_bytes),
    MEMTALLY_FIELD(alloc_success_count),
    MEMTALLY_FIELD(alloc_success_time),
    MEMTALLY_FIELD(alloc_failed_count),
    MEMTALLY_FIELD(alloc_failed_time),
    MEMTALLY_FIELD(alloc_failed_bytes),
    MEMTALLY_FIELD(alloc_reuse_count),
    MEMTALLY_FIELD(alloc_reuse_bytes),
    MEMTALLY_FIELD(alloc_replace_count),
    MEMTALLY_FIELD(free_count),
    MEMTALLY_FIELD(free_time),
    MEMTALLY_FIELD(free_bytes),
    MEMTALLY_FIELD(peak_bytes),
    MEMTALLY_FIELD(zero_fill_count),
    MEMTALLY_FIELD(zero_fill_time),
    MEMTALLY_FIELD(zero_fill_bytes),
    MEMTALLY_FIELD(to_device_count),
    MEMTALLY_FIELD(to_device_time),
    MEMTALLY_FIELD(to_device_bytes),
    MEMTALLY_FIELD(from_device_count),
    MEMTALLY_FIELD(from_device_time),
    MEMTALLY_FIELD(from_device_bytes),
    MEMTALLY_FIELD(device_copy_count),
    MEMTALLY_FIELD(device_copy_time),
    MEMTALLY_FIELD(device_copy_bytes),
    MEMTALLY_FIELD(map_count),
    MEMTALLY_FIELD(map_time),
    MEMTALLY_FIELD(map_bytes),
    MEMTALLY_FIELD(device_to_shadow_count),
    MEMTALLY_FIELD(device_to_shadow_time),
    MEMTALLY_FIELD(device_to_shadow_bytes),
    MEMTALLY_FIELD(shadow_to_host_count),
    MEMTALLY_FIELD(shadow_to_host_time),
    MEMTALLY_FIELD(shadow_to_host_bytes),
    MEMTALLY_FIELD(shadow_to_device_count),
    MEMTALLY_FIELD(shadow_to_device_time),
    MEMTALLY_FIELD(shadow_to_device_bytes),
    MEMTALLY_FIELD(evict_count),
    MEMTALLY_FIELD(evict_time),
    MEMTALLY_FIELD(evict_bytes),
    MEMTALLY_FIELD(evict_copy_time),
    MEMTALLY_FIELD(evict_by_size_count),
    MEMTALLY_FIELD(evict_by_size_time),
    MEMTALLY_FIELD(evict_by_size_bytes),
    MEMTALLY_FIELD(forced_cache_clear_time),
    MEMTALLY_FIELD(forced_evict_all_time),
    MEMTALLY_FIELD(double_to_float_count),
    MEMTALLY_FIELD(double_to_float_time),
    MEMTALLY_FIELD(float_to_double_count),
    MEMTALLY_FIELD(float_to_double_time),
    MEMTALLY_FIELD(sparse_to_dense_count),
    MEMTALLY_FIELD(sparse_to_dense_time),
    MEMTALLY_FIELD(dense_to_sparse_count),
    MEMTALLY_FIELD(dense_to_sparse_time),
    MEMTALLY_FIELD(sparse_format_count),
    MEMTALLY_FIELD(sparse_format_time),
};
#undef MEMTALLY_FIELD
static_assert(std::size(kDeviceCounterFields) * sizeof(uint64_t) == sizeof(DeviceCounters));

constexpr size_t kHitterNameWidth = 30;

std::string three_decimals(uint64_t time_ns) {
  return fmt::format("{:.3f}", static_cast<double>(time_ns) / 1e9);
}

using NamedTimer = DeviceFigures::Timers::value_type;

std::vector<const NamedTimer*> costliest_first(const DeviceFigures::Timers& timers) {
  std::vector<const NamedTimer*> order;
  order.reserve(timers.size());
  for (const NamedTimer& timer : timers) order.push_back(&timer);
  // Stable, so ties keep the map's order, which is by name.
  std::stable_sort(order.begin(), order.end(),
                   [](auto* a, auto* b) { return a->second.time_ns > b->second.time_ns; });
  return order;
}

bool starts_a_character(char byte) { return (byte & 0xC0) != 0x80; }

size_t characters_in(std::string_view text) {
  return std::count_if(text.begin(), text.end(), starts_a_character);
}

/// Breaks between UTF-8 characters, never inside one.
std::vector<std::string> wrap_hitter_name(std::string_view name) {
  std::vector<std::string> lines(1);
  size_t characters = 0;
  for (const char byte : name) {
    if (starts_a_character(byte) && characters++ == kHitterNameWidth) {
      lines.emplace_back();
      characters = 1;
    }
    lines.back() += byte;
  }
  return lines;
}

}  // namespace

std::vector<std::pair<std::string_view, uint64_t>> DeviceCounters::named() const {
  std::vector<std::pair<std::string_view, uint64_t>> values;
  for (const auto& field : kDeviceCounterFields) values.emplace_back(field.name, this->*field.member);
  return values;
}

DeviceFigures& DeviceFigures::operator+=(const DeviceFigures& other) {
  for (const auto& field : kDeviceCounterFields) counters.*field.member += other.counters.*field.member;
  held_bytes += other.held_bytes;
  for (const auto& [name, timer] : other.operations) {
    Timer& sum = operations[name];
    sum = {sum.count + timer.count, sum.time_ns + timer.time_ns};
  }
  for (const auto& [operation, timers] : other.phases)
    for (const auto& [phase, timer] : timers) accounting::record_phase(*this, operation, phase, timer);
  return *this;
}

std::string DeviceFigures::summary() const {
  const DeviceCounters& c = counters;
  const auto s = [](uint64_t time_ns) { return three_decimals(time_ns) + "s"; };
  constexpr std::string_view kTransfers =
      "upload {} [narrowing {}, from shadow {}], download {} [widening {}, from shadow {}], "
      "evict {} [to shadow {}, by size {}]";
  constexpr std::string_view kConversions = "sparse format {}, sparse to dense {}, dense to sparse {}";
  const std::pair<std::string_view, std::string> lines[] = {
      {"Start-up time:",
       fmt::format("device {}, libraries {}", s(c.device_init_time), s(c.library_init_time))},
      {"Operations run:", fmt::to_string(c.executed_op_count)},
      {"Memory time:",
       fmt::format("allocate {} [success {}, failed {}], free {}, zero {}", s(c.alloc_time),
                   s(c.alloc_success_time), s(c.alloc_failed_time), s(c.free_time), s(c.zero_fill_time))},
      {"Memory count:", fmt::format("allocate {} [success {}, failed {}, reuse {}], free {}, zero {}",
                                    c.alloc_count, c.alloc_success_count, c.alloc_failed_count,
                                    c.alloc_reuse_count, c.free_count, c.zero_fill_count)},
      {"Transfer time:",
       fmt::format(kTransfers, s(c.to_device_time), s(c.double_to_float_time), s(c.shadow_to_device_time),
                   s(c.from_device_time), s(c.float_to_double_time), s(c.shadow_to_host_time),
                   s(c.evict_time), s(c.device_to_shadow_time), s(c.evict_by_size_time))},
      {"Transfer count:",
       fmt::format(kTransfers, c.to_device_count, c.double_to_float_count, c.shadow_to_device_count,
                   c.from_device_count, c.float_to_double_count, c.shadow_to_host_count, c.evict_count,
                   c.device_to_shadow_count, c.evict_by_size_count)},
      {"Conversion time:", fmt::format(kConversions, s(c.sparse_format_time), s(c.sparse_to_dense_time),
                                       s(c.dense_to_sparse_time))},
      {"Conversion count:",
       fmt::format(kConversions, c.sparse_format_count, c.sparse_to_dense_count, c.dense_to_sparse_count)},
  };
  std::string text;
  for (const auto& [label, values] : lines) text += fmt::format("{:<18}{}\n", label, values);
  return text;
}

std::string DeviceFigures::phase_text(std::string_view operation) const {
  const auto found = phases.find(operation);
  if (found == phases.end()) return {};
  std::string text;
  for (const NamedTimer* phase : costliest_first(found->second)) {
    text += fmt::format("{}{}[{}s,{}]", text.empty() ? "" : ", ", phase->first,
                        three_decimals(phase->second.time_ns), phase->second.count);
  }
  return text;
}

std::string DeviceFigures::heavy_hitters(size_t count, bool with_phases) const {
  std::vector<const NamedTimer*> top = costliest_first(operations);
  top.resize(std::min(top.size(), count));
  if (top.empty()) return "-";

  using Row = std::array<std::string, 5>;
  std::vector<Row> rows{Row{"#", "Operation", "Seconds", "Calls", with_phases ? "Phases" : ""}};
  for (size_t rank = 1; const NamedTimer* hitter : top) {
    const std::vector<std::string> name = wrap_hitter_name(hitter->first);
    rows.push_back({fmt::to_string(rank++), name[0], three_decimals(hitter->second.time_ns),
                    fmt::to_string(hitter->second.count), with_phases ? phase_text(hitter->first) : ""});
    for (size_t line = 1; line < name.size(); ++line) rows.push_back({"", name[line]});
  }
  std::array<size_t, 4> widths{};
  for (const Row& row : rows)
    for (size_t i = 0; i < widths.size(); ++i) widths[i] = std::max(widths[i], characters_in(row[i]));

  std::string text;
  for (const Row& row : rows) {
    text += fmt::format("{:>{}}  {}{:{}}  {:>{}}  {:>{}}  {}", row[0], widths[0], row[1], "",
                        widths[1] - characters_in(row[1]), row[2], widths[2], row[3], widths[3], row[4]);
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

}  // namespace memtally
