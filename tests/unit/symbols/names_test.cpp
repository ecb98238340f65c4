#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "symbols/function_name.hpp"
#include "symbols/range_index.hpp"

namespace memtally::symbols {
namespace {

TEST(FunctionName, DropsWhatTheCompilerAndLinkerAdded) {
  EXPECT_EQ(function_name("grow.constprop.0.isra.0"), "grow");
  EXPECT_EQ(function_name("grow.part.3.cold"), "grow");
  EXPECT_EQ(function_name("_ZN2ns4growEm.cold"), "ns::grow(unsigned long)");
  EXPECT_EQ(function_name("_ZL4growv.llvm.1234567"), "grow()");
  EXPECT_EQ(function_name("fopen@@GLIBC_2.2.5"), "fopen");
}

TEST(FunctionName, KeepsWhatTheProgrammerWrote) {
  for (const char* name : {"f", "i", "main.partition", "runtime.mallocgc", "_Znot_mangled", ""})
    EXPECT_EQ(function_name(name), name);
}

RC_GTEST_PROP(RangeIndex, FindsExactlyTheRangesThatAScanFinds,
              (const std::vector<std::pair<uint8_t, uint8_t>>& bounds, uint8_t address)) {
  std::vector<RangeIndex<size_t>::Range> ranges;
  std::vector<size_t> expected;
  for (const auto& [begin, end] : bounds) {
    if (begin > 1 && begin <= address && address < end) expected.push_back(ranges.size());
    ranges.push_back({begin, end, ranges.size()});
  }
  std::vector<size_t> found;
  RangeIndex<size_t>(ranges).search(address, [&](const auto& range) {
    found.push_back(range.value);
    return false;
  });
  std::sort(found.begin(), found.end());
  RC_ASSERT(found == expected);
}

}  // namespace
}  // namespace memtally::symbols
