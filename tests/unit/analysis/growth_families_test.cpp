// The rule for growth on seeded families of shapes, with noise. docs/reference/concepts.md states the rates
// that this test prints.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <iostream>
#include <random>

#include "analysis/memory/growth_rule.hpp"

namespace memtally::analysis {
namespace {

constexpr int kRunsPerFamily = 1000;

/// One made-up run. Its time goes from 0 to 1, and a leak gains about 1.
class MadeUpRun {
 public:
  explicit MadeUpRun(uint32_t seed) : random_(seed) {}

  double between(double low, double high) { return low + (high - low) * std::ldexp(random_(), -32); }
  /// The job has little to do in that span of time.
  void idle(double from, double to) { idle_ = {from, to}; }

  /// Whether a gain of more than a tenth is found, once noise has been added.
  bool grows(const std::function<double(double)>& level) {
    const int windows = 32 + static_cast<int>(random_() % 32);
    const double noise = between(0, 0.04), ticking = between(0, 0.002);
    std::vector<uint64_t> bytes, work;
    for (int window = 0; window < windows; ++window) {
      const double time = (window + 0.5) / windows;
      bytes.push_back(static_cast<uint64_t>(1e9 * std::max(0.0, level(time) + between(0, noise))));
      const bool is_idle = time > idle_.first && time < idle_.second;
      work.push_back(static_cast<uint64_t>(1e9 * (is_idle ? ticking : between(0.3, 1))));
    }
    const auto rise = find_rise(bytes, work);
    return rise && rise->bytes > 100'000'000;
  }

 private:
  std::mt19937 random_;
  std::pair<double, double> idle_{};
};

double ramp(double time, double from, double to) { return std::clamp((time - from) / (to - from), 0.0, 1.0); }

using Family = std::pair<const char*, std::function<bool(MadeUpRun&)>>;

// clang-format off
const std::vector<Family> kLeaking = {
    {"steady", [](auto& run) { return run.grows([](double t) { return t; }); }},
    {"freed at exit", [](auto& run) {
       return run.grows([end = run.between(0.88, 1)](double t) { return t < end ? t : 0; }); }},
    {"followed by idling", [](auto& run) {
       const double end = run.between(0.2, 0.9);
       run.idle(end, 1);
       return run.grows([=](double t) { return ramp(t, 0, end); }); }},
    {"after idling", [](auto& run) {
       const double start = run.between(0.1, 0.8);
       run.idle(0, start);
       return run.grows([=](double t) { return ramp(t, start, 1); }); }},
    {"late", [](auto& run) { return run.grows([start = run.between(0.2, 0.65)](double t) { return ramp(t, start, 1); }); }},
    {"after a warm-up that is freed", [](auto& run) {
       return run.grows([size = run.between(0.5, 5), end = run.between(0.03, 0.15)](double t) { return t < end ? size : ramp(t, end, 1); }); }},
    {"after a set-up that stays", [](auto& run) {
       return run.grows([size = run.between(1, 20), start = run.between(0.1, 0.6)](double t) {
         return size * ramp(t, 0, 0.1) + ramp(t, start, 1); }); }},
    {"under garbage", [](auto& run) {
       return run.grows([size = run.between(0.05, 0.3), period = run.between(0.04, 0.15)](double t) {
         return t + size * std::fmod(t / period, 1); }); }},
    {"in bursts", [](auto& run) {
       return run.grows([&, held = 0.0](double) mutable { return held += run.between(0, 1) < 0.5 ? run.between(0, 0.08) : 0; }); }},
    {"doubling", [](auto& run) {
       return run.grows([last = run.between(0.55, 1)](double t) { return std::exp2(std::floor(std::log2(t / last))); }); }},
    {"speeding up", [](auto& run) { return run.grows([power = run.between(1, 3)](double t) { return std::pow(t, power); }); }},
};

const std::vector<Family> kHealthy = {
    {"flat", [](auto& run) { return run.grows([](double) { return 1; }); }},
    {"loading, then work", [](auto& run) { return run.grows([end = run.between(0.05, 0.75)](double t) { return ramp(t, 0, end); }); }},
    {"loading, work, then idling", [](auto& run) {
       run.idle(run.between(0.5, 0.9), 1);
       return run.grows([end = run.between(0.05, 0.35)](double t) { return ramp(t, 0, end); }); }},
    {"a cache that levels off", [](auto& run) { return run.grows([pace = run.between(0.02, 0.3)](double t) { return -std::expm1(-t / pace); }); }},
    {"a full cache that wanders", [](auto& run) {
       return run.grows([&, offset = 0.0](double t) mutable { return ramp(t, 0, 0.1) + (offset = 0.7 * offset + run.between(-0.2, 0.2)); }); }},
    {"a sawtooth", [](auto& run) { return run.grows([period = run.between(0.05, 0.5)](double t) { return std::fmod(t / period, 1); }); }},
    {"built, freed, then work", [](auto& run) {
       return run.grows([end = run.between(0.2, 0.75)](double t) { return t < end ? t / end : 0; }); }},
    {"three stages", [](auto& run) {
       return run.grows([first = run.between(0, 1), second = run.between(0, 1)](double t) { return 1.0 + (t > first) + (t > second); }); }},
    {"results gathered at the end", [](auto& run) {
       return run.grows([start = run.between(0.82, 0.98)](double t) { return ramp(t, start, 1); }); }},
    {"batches of any size", [](auto& run) { return run.grows([&](double) { return run.between(0, 1); }); }},
};
// clang-format on

/// The share of all runs whose verdict is not `grows`.
double error_rate(const std::vector<Family>& families, bool grows, double most_per_family) {
  double all = 0;
  for (const auto& [name, is_found] : families) {
    double wrong = 0;
    for (uint32_t seed = 0; seed < kRunsPerFamily; ++seed) {
      MadeUpRun run(seed);
      wrong += is_found(run) != grows ? 1.0 / kRunsPerFamily : 0;
    }
    std::cout << name << ": " << 100 * wrong << "%\n";
    EXPECT_LE(wrong, most_per_family) << name;
    all += wrong / static_cast<double>(families.size());
  }
  std::cout << "all: " << 100 * all << "%\n";
  return all;
}

TEST(GrowthFamilies, FewLeaksAreMissed) { EXPECT_LE(error_rate(kLeaking, true, 0.08), 0.015); }
TEST(GrowthFamilies, FewHealthyRunsAreFlagged) { EXPECT_LE(error_rate(kHealthy, false, 0.05), 0.01); }

}  // namespace
}  // namespace memtally::analysis
