// A file of leak suppressions gives patterns or an error, and its patterns can be matched against any text.
#include <cstdint>
#include <cstdlib>
#include <stdexcept>

#include "analysis/memory/suppressions.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace memtally::analysis;
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  std::vector<std::string> patterns;
  try {
    patterns = parse_suppressions(text, "fuzzed.supp");
  } catch (const std::runtime_error&) {
    // Whole, the text still serves as a pattern.
    matches_pattern(text.substr(0, size / 4), text);
    return 0;
  }
  for (const std::string& pattern : patterns) {
    const bool anchored = pattern.starts_with('^') || pattern.ends_with('$');
    if (!matches_pattern(pattern, text) && !anchored) std::abort();
    if (parse_suppressions("leak:" + pattern, "again.supp") != std::vector{pattern}) std::abort();
  }
  return 0;
}
