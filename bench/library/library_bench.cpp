// What a scope costs beside two clock reads, and what recording a stack costs beside libunwind's walk of it.
// Ends with each figure against its target, and exits 1 if one is missed.
#define UNW_LOCAL_ONLY
#include <benchmark/benchmark.h>
#include <libunwind.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <map>
#include <random>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "memtally/instrument.hpp"
#include "memtally/stack_tree.hpp"

namespace {

using Mode = memtally::OperationProfile::Mode;

void two_clock_reads(benchmark::State& state) {
  for ([[maybe_unused]] auto _ : state) {
    const uint64_t begin_ns = memtally::monotonic_ns();
    benchmark::DoNotOptimize(memtally::monotonic_ns() - begin_ns);
  }
}

void scope(benchmark::State& state, Mode mode) {
  memtally::default_profile().set_mode(mode);
  for ([[maybe_unused]] auto _ : state) const memtally::OperationScope scope("matmul", "BLAS");
}

/// A model's step: 256 operations with 24 names, again and again.
void scope_on_many_names(benchmark::State& state) {
  std::array<std::string, 24> names;
  for (size_t i = 0; i < names.size(); ++i) names[i] = "runtime::operation_" + std::to_string(i);
  std::array<std::string_view, 256> step;
  std::mt19937 random(1);
  for (auto& name : step) name = names[random() % names.size()];
  memtally::default_profile().set_mode(Mode::operations);
  size_t next = 0;
  for ([[maybe_unused]] auto _ : state)
    const memtally::OperationScope scope(step[next++ % step.size()], "BLAS");
}

constexpr int kFrames = 30;
std::array<void*, 2 * kFrames> addresses;
memtally::StackTree tree;
int frames_walked = 0;

using Leaf = void (*)();
[[gnu::noinline]] void do_nothing() { benchmark::ClobberMemory(); }
[[gnu::noinline]] void walk_with_libunwind() {
  frames_walked = unw_backtrace(addresses.data(), addresses.size());
}
[[gnu::noinline]] void record_in_tree() { tree.record(); }

/// Calls `leaf` from `depth` frames further in. Each bit of `path` chooses between two call sites, outermost
/// first.
[[gnu::noinline]] int descend(int depth, uint32_t path, Leaf leaf) {
  int result = 0;
  if (depth == 1) {
    leaf();
  } else if (path & 1) {
    result = descend(depth - 1, path >> 1, leaf) + 1;
    asm volatile("nop" : "+r"(result));
  } else {
    result = descend(depth - 1, path >> 1, leaf) * 3;
    asm volatile("" : "+r"(result));
  }
  benchmark::ClobberMemory();
  return result;
}

/// Takes stacks of kFrames frames in turn: one, or 256 that differ in eight frames.
enum class Variety { one, inner, outer };

void stacks(benchmark::State& state, Leaf leaf, Variety variety) {
  descend(1, 0, walk_with_libunwind);
  const int depth = kFrames - frames_walked + 1;
  const uint32_t paths = variety == Variety::one ? 1 : 256;
  const int shared = variety == Variety::inner ? depth - 9 : 0;
  tree.reset();
  uint32_t path = 0;
  for ([[maybe_unused]] auto _ : state) descend(depth, (path++ & (paths - 1)) << shared, leaf);

  // The compiler may copy the loop's call, which makes one more stack.
  const bool is_deep_enough = leaf != walk_with_libunwind || frames_walked == kFrames;
  const bool are_distinct =
      leaf != record_in_tree || tree.unique_branches() >= std::min<uint64_t>(paths, state.iterations());
  if (!is_deep_enough || !are_distinct) throw std::logic_error("the benchmark's stacks are not as it says");
}

BENCHMARK(two_clock_reads);
BENCHMARK_CAPTURE(scope, off, Mode::off);
BENCHMARK_CAPTURE(scope, on, Mode::operations);
BENCHMARK(scope_on_many_names);
BENCHMARK_CAPTURE(stacks, one_calls, do_nothing, Variety::one);
BENCHMARK_CAPTURE(stacks, one_libunwind, walk_with_libunwind, Variety::one);
BENCHMARK_CAPTURE(stacks, one_tree, record_in_tree, Variety::one);
BENCHMARK_CAPTURE(stacks, inner_calls, do_nothing, Variety::inner);
BENCHMARK_CAPTURE(stacks, inner_libunwind, walk_with_libunwind, Variety::inner);
BENCHMARK_CAPTURE(stacks, inner_tree, record_in_tree, Variety::inner);
BENCHMARK_CAPTURE(stacks, outer_calls, do_nothing, Variety::outer);
BENCHMARK_CAPTURE(stacks, outer_libunwind, walk_with_libunwind, Variety::outer);
BENCHMARK_CAPTURE(stacks, outer_tree, record_in_tree, Variety::outer);

/// Keeps the best of each benchmark's repetitions, which is the one that other work disturbed least.
class TargetReporter : public benchmark::BenchmarkReporter {
 public:
  bool ReportContext(const Context&) override { return true; }

  void ReportRuns(const std::vector<Run>& runs) override {
    for (const Run& run : runs) {
      if (run.run_type != Run::RT_Iteration) continue;
      double& best = ns_.try_emplace(run.run_name.function_name, INFINITY).first->second;
      best = std::min(best, run.GetAdjustedCPUTime());
    }
  }

  /// Judges the figures whose benchmarks have run.
  bool meets_targets() const {
    for (const auto& [name, best] : ns_) std::printf("%-52s %8.1f\n", name.c_str(), best);
    std::printf("\n%-52s %8s %8s\n", "", "ns", "limit");
    const double clock = ns("two_clock_reads");
    bool met = judge("scope, off", ns("scope/off"), 2);
    met &= judge("scope, on, beyond two clock reads", ns("scope/on") - clock, 25);
    met &= judge("the same with 24 names", ns("scope_on_many_names") - clock, 25);
    met &= judge("record a stack; the limit is unw_backtrace", net("one_tree"), net("one_libunwind"));
    met &= judge("the same with 256 that differ at the inner end", net("inner_tree"), net("inner_libunwind"));
    std::printf("\nWith nothing to reuse from the last stack, recording takes %.2f times unw_backtrace.\n",
                net("outer_tree") / net("outer_libunwind"));
    return met;
  }

 private:
  double ns(const std::string& name) const { return ns_.contains(name) ? ns_.at(name) : NAN; }

  /// Without the calls that build the stack.
  double net(const std::string& name) const {
    return ns("stacks/" + name) - ns("stacks/" + name.substr(0, name.find('_')) + "_calls");
  }

  static bool judge(const char* what, double ns, double limit) {
    if (std::isnan(ns - limit)) return true;
    std::printf("%-52s %8.1f %8.1f  %s\n", what, ns, limit, ns <= limit ? "met" : "MISSED");
    return ns <= limit;
  }

  std::map<std::string, double> ns_;
};

}  // namespace

int main(int argc, char** argv) {
  std::array<std::string, 3> defaults = {"--benchmark_repetitions=20", "--benchmark_min_time=0.02",
                                         "--benchmark_enable_random_interleaving"};
  std::vector<char*> arguments(argv, argv + argc);
  for (std::string& flag : defaults) arguments.insert(arguments.begin() + 1, flag.data());
  argc = static_cast<int>(arguments.size());
  benchmark::Initialize(&argc, arguments.data());
  std::thread([] {
  }).join();  // Locks and reference counts are cheaper until a program has had a second thread.
  TargetReporter reporter;
  benchmark::RunSpecifiedBenchmarks(&reporter);
  return reporter.meets_targets() ? 0 : 1;
}
