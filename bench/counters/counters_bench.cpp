// Adding to one counter from one thread and from two, against prometheus-cpp.
//
// CPU is the time of one add in the thread that makes it. Time is that divided by the number of threads.
#include <benchmark/benchmark.h>
#include <prometheus/counter.h>

#include "memtally/counter_registry.hpp"

namespace {

void memtally_add(benchmark::State& state) {
  static const memtally::Counter counter = [] {
    memtally::CounterRegistry registry;
    registry.add_category("bench");
    return registry.add_counter({"bench", "adds", "Adds"});
  }();
  for ([[maybe_unused]] auto each : state) {
    counter.add(3);
    // As in real code, nothing of one add is still in a register for the next.
    benchmark::ClobberMemory();
  }
  if (counter.read() < 3 * state.iterations()) state.SkipWithError("adds were lost");
}

void prometheus_cpp_add(benchmark::State& state) {
  static prometheus::Counter counter;
  for ([[maybe_unused]] auto each : state) {
    counter.Increment(3);
    benchmark::ClobberMemory();
  }
}

BENCHMARK(memtally_add)->Threads(1)->Threads(2);
BENCHMARK(prometheus_cpp_add)->Threads(1)->Threads(2);

}  // namespace
