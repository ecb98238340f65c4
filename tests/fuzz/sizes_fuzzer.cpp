// Sizes, counts, times and percentages as they come from the command line.
#include <cmath>
#include <cstdlib>

#include "analysis/units.hpp"
#include "cli/size.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace memtally;
  const std::string_view text(reinterpret_cast<const char*>(data), size);

  // What is printed of a size reads back, to its three digits.
  if (const auto bytes = cli::parse_size(text); bytes && *bytes < uint64_t{1} << 63) {
    const auto exact = static_cast<double>(*bytes);
    const auto again = cli::parse_size(analysis::bytes_text(exact));
    if (!again || std::abs(static_cast<double>(*again) - exact) > exact / 200) std::abort();
  }
  if (const auto count = cli::parse_count(text); count && count != cli::parse_size(text)) std::abort();
  for (const auto value : {cli::parse_seconds(text), cli::parse_share(text)}) {
    if (value && (!std::isfinite(*value) || *value < 0)) std::abort();
  }
  return 0;
}
