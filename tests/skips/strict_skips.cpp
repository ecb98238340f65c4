// With CI=true, fails a unit test that is skipped for a reason that tests/allowed_skips.txt does not list.
#include <gtest/gtest.h>

#include <cstdlib>
#include <fstream>
#include <iostream>
#include <string>
#include <string_view>

namespace {

bool is_allowed(std::string_view reason) {
  std::ifstream list(ALLOWED_SKIPS);
  for (std::string line; std::getline(list, line);) {
    if (!line.empty() && !line.starts_with('#') && reason.find(line) != reason.npos) return true;
  }
  return false;
}

class StrictSkips : public testing::EmptyTestEventListener {
  void OnTestPartResult(const testing::TestPartResult& result) override {
    const char* const ci = std::getenv("CI");
    if (!result.skipped() || ci == nullptr || std::string_view(ci) != "true" || is_allowed(result.message()))
      return;
    std::cerr << "Skipped in CI for a reason that is not in " ALLOWED_SKIPS ": " << result.message() << "\n";
    // ctest takes a test for skipped once it has printed so, whatever its status.
    std::_Exit(EXIT_FAILURE);
  }
};

[[maybe_unused]] const bool kIsInstalled = [] {
  testing::UnitTest::GetInstance()->listeners().Append(new StrictSkips);
  return true;
}();

}  // namespace
