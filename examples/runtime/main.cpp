// Trains a small network on OpenCL with too little device memory for it, and checks the result on the host.
//
//     memtally-example-runtime                    prints the runtime's own statistics
//     memtally run -- memtally-example-runtime    also records its operations, buffers and counters
#include <cmath>
#include <cstdio>
#include <memtally/counter_registry.hpp>
#include <memtally/instrument.hpp>

#include "device_runtime.hpp"
#include "host_runtime.hpp"

namespace {

constexpr uint64_t kBudgetBytes = 768 << 10;
constexpr uint32_t kFirstBatchSize = 1024, kSteps = 30;
constexpr double kTolerance = 1e-3;

/// Returns the size of each batch that it trained on.
std::vector<uint32_t> train(Network<DeviceRuntime>& network) {
  memtally::CounterRegistry registry;
  registry.add_category("training");
  const auto examples = registry.add_counter({"training", "examples", "Examples trained on"});
  const auto retries = registry.add_counter({"training", "retries", "Steps that ran out of device memory"});
  const auto loss = registry.add_counter({.category = "training",
                                          .name = "loss",
                                          .description = "Mean squared error of the last batch",
                                          .counter_class = memtally::CounterClass::absolute,
                                          .multiplier = 1e-6});

  const memtally::PhaseScope phase("train");
  std::vector<uint32_t> sizes;
  for (uint32_t size = kFirstBatchSize; sizes.size() < kSteps;) {
    try {
      const double error = network.train(Batch(size, sizes.size()));
      sizes.push_back(size);
      examples.add(size);
      loss.set(std::llround(error * 1e6));
      memtally::mark_step();
      if (sizes.size() == 1 || sizes.size() % 10 == 0)
        std::printf("step %2zu: loss %.4f\n", sizes.size(), error);
    } catch (const memtally::OutOfDeviceMemory& failure) {
      if (size == 1) throw;
      std::printf("a batch of %u needs a block of %ju KiB that the device cannot give: halving it\n", size,
                  uintmax_t{failure.requested_bytes() >> 10});
      size /= 2;
      retries.increment();
    }
  }
  return sizes;
}

/// The largest difference from the weights that the host gets from the same batches.
double difference_from_host(const Doubles& weights, const std::vector<uint32_t>& sizes) {
  const memtally::PhaseScope phase("check");
  HostRuntime runtime;
  Network network(runtime);
  for (uint32_t step = 0; step < sizes.size(); ++step) network.train(Batch(sizes[step], step));
  const Doubles expected = network.weights();
  double largest = 0;
  for (size_t i = 0; i < weights.size(); ++i)
    largest = std::isfinite(weights[i]) ? std::max(largest, std::abs(weights[i] - expected[i])) : INFINITY;
  return largest;
}

}  // namespace

int main() try {
  memtally::OpenClDevice device(kBudgetBytes);
  std::printf("%s, limited to %ju KiB\n", device.name().c_str(), uintmax_t{kBudgetBytes >> 10});
  DeviceRuntime runtime(device);
  Network network(runtime);
  const std::vector<uint32_t> sizes = train(network);
  const double difference = difference_from_host(network.weights(), sizes);

  const memtally::DeviceFigures figures = device.statistics().figures();
  std::printf("\n%s\n%s\n", figures.summary().c_str(), figures.heavy_hitters(10, true).c_str());
  std::printf("the weights %s the host's: they differ by at most %.1e\n",
              difference <= kTolerance ? "match" : "DO NOT match", difference);
  return difference <= kTolerance ? 0 : 1;
} catch (const std::exception& failure) {
  std::fprintf(stderr, "memtally-example-runtime: %s\n", failure.what());
  return 1;
}
