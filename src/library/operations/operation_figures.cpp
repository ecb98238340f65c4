// An operation profile as text.
#include <fmt/core.h>

#include <algorithm>

#include "memtally/operation_profile.hpp"

namespace memtally {
namespace {

std::string with_time_unit(double ns) {
  if (ns < 1e3) return fmt::format("{:.0f} ns", ns);
  if (ns < 1e6) return fmt::format("{:.1f} us", ns / 1e3);
  return ns < 1e9 ? fmt::format("{:.1f} ms", ns / 1e6) : fmt::format("{:.2f} s", ns / 1e9);
}

std::string shown_name(const std::string& name) { return name.empty() ? "(none)" : name; }

// Names come last, so that no length or script of theirs upsets the columns.
std::string line_of(const OperationTimes& row) {
  const std::string name = row.name.empty() || row.category.empty() ? row.name + row.category
                                                                    : row.name + " (" + row.category + ")";
  return fmt::format("{:>10} {:>5.1f}% {:>9} {:>5.1f}% {:>9} {:>9} {:>9} {:>9}  {}\n", row.count,
                     row.percent_of_calls, with_time_unit(row.total_ns), row.percent_of_time,
                     with_time_unit(row.min_ns), with_time_unit(row.median_ns), with_time_unit(row.mean_ns),
                     with_time_unit(row.max_ns), shown_name(name));
}

std::string line_of(const OperationPair& pair) {
  return fmt::format("{:>10}  {} > {}\n", pair.count, shown_name(pair.previous), shown_name(pair.current));
}

}  // namespace

std::string OperationFigures::text(size_t rows) const {
  std::string out = fmt::format("Operations: {}, in {}\n", total_calls, with_time_unit(total_ns));
  if (lost_calls) out += fmt::format("Missing for want of memory: {}\n", lost_calls);
  const auto add_table = [&](std::string_view columns, std::string_view title, const auto& table) {
    if (table.empty()) return;
    out += fmt::format("\n{}  {}\n", columns, title);
    for (size_t i = 0; i < std::min(rows, table.size()); ++i) out += line_of(table[i]);
    if (table.size() > rows) out += fmt::format("{:>10}  and {} more\n", "...", table.size() - rows);
  };
  const std::string times = fmt::format("{:>10} {:>6} {:>9} {:>6} {:>9} {:>9} {:>9} {:>9}", "calls", "",
                                        "total", "", "min", "median", "mean", "max");
  add_table(times, "operation", by_name);
  add_table(times, "category", by_category);
  add_table(times, "long calls", long_calls);
  add_table(times, "phase", phases);
  add_table("     count", "pair of operations", name_pairs);
  add_table("     count", "pair of categories", category_pairs);
  return out;
}

}  // namespace memtally
