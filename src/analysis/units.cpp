#include "analysis/units.hpp"

#include <fmt/core.h>

#include <cmath>
#include <initializer_list>

namespace memtally::analysis {
namespace {

std::string scaled(double value, double step, std::initializer_list<std::string_view> units) {
  const auto* unit = units.begin();
  for (; std::abs(value) >= step - 0.5 && unit + 1 != units.end(); ++unit) value /= step;
  const double size = std::abs(value);
  const int decimals = unit == units.begin() || size >= 99.95 ? 0 : size >= 9.995 ? 1 : 2;
  return fmt::format("{:.{}f} {}", value, decimals, *unit);
}

}  // namespace

std::string bytes_text(double bytes) {
  return scaled(bytes, 1024, {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"});
}

std::string duration_text(double nanoseconds) { return scaled(nanoseconds, 1000, {"ns", "µs", "ms", "s"}); }

std::string count_text(uint64_t count) {
  std::string text = std::to_string(count);
  for (size_t end = text.size(); end > 3; end -= 3) text.insert(end - 3, 1, ',');
  return text;
}

std::string count_text(uint64_t count, std::string_view noun, std::string_view plural) {
  if (count == 1) return fmt::format("1 {}", noun);
  return plural.empty() ? fmt::format("{} {}s", count_text(count), noun)
                        : fmt::format("{} {}", count_text(count), plural);
}

std::string share_text(double part, double whole) {
  const double percent = whole > 0 ? 100 * part / whole : 0;
  return percent > 0 && percent < 1 ? "<1%" : fmt::format("{:.0f}%", percent);
}

std::string number_text(double value) {
  if (value != std::floor(value) || std::abs(value) >= 1e18) return fmt::format("{:.6g}", value);
  return (value < 0 ? "-" : "") + count_text(static_cast<uint64_t>(std::abs(value)));
}

}  // namespace memtally::analysis
