#include "cli/size.hpp"

#include <cctype>
#include <charconv>
#include <cmath>
#include <string>

#include "analysis/stacks/names.hpp"

namespace memtally::cli {
namespace {

struct Quantity {
  double number = 0;
  std::string unit;  ///< In lower case.
};

std::optional<Quantity> parse_quantity(std::string_view text) {
  text = analysis::trimmed(text);
  Quantity quantity;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), quantity.number);
  if (error != std::errc() || !std::isfinite(quantity.number) || std::signbit(quantity.number)) return {};
  for (const char c : analysis::trimmed(text.substr(static_cast<size_t>(end - text.data())))) {
    quantity.unit += static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  }
  return quantity;
}

std::optional<uint64_t> rounded(double number) {
  if (number >= 0x1p64) return {};
  return static_cast<uint64_t>(std::round(number));
}

}  // namespace

std::optional<uint64_t> parse_size(std::string_view text) {
  const auto quantity = parse_quantity(text);
  if (!quantity) return {};
  const auto& [number, unit] = *quantity;
  if (unit.empty() || unit == "b" || unit == "byte" || unit == "bytes") {
    // "1.5" has lost its unit.
    return number == std::floor(number) ? rounded(number) : std::nullopt;
  }
  const size_t prefix = std::string_view("kmgtpe").find(unit[0]);
  const std::string rest = unit.substr(1);
  if (prefix == std::string_view::npos || !(rest.empty() || rest == "b" || rest == "i" || rest == "ib"))
    return {};
  return rounded(number * std::pow(rest == "b" ? 1000.0 : 1024.0, static_cast<double>(prefix + 1)));
}

std::optional<uint64_t> parse_count(std::string_view text) {
  const auto quantity = parse_quantity(text);
  if (!quantity || !quantity->unit.empty() || quantity->number != std::floor(quantity->number)) return {};
  return rounded(quantity->number);
}

std::optional<double> parse_seconds(std::string_view text) {
  const auto quantity = parse_quantity(text);
  if (!quantity || quantity->number > 1e6) return {};
  const auto& [number, unit] = *quantity;
  if (unit.empty() || unit == "s" || unit == "sec") return number;
  if (unit == "ms") return number / 1000;
  if (unit == "m" || unit == "min") return number * 60;
  if (unit == "h") return number * 3600;
  return {};
}

std::optional<double> parse_share(std::string_view text) {
  const auto quantity = parse_quantity(text);
  if (!quantity || !(quantity->unit == "%" || (quantity->unit.empty() && quantity->number == 0))) return {};
  return quantity->number / 100;
}

}  // namespace memtally::cli
