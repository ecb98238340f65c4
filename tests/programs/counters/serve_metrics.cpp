// serve_metrics [ADDRESS PORT]: prints its port, then counts one inference for each line of its input.
#include <iostream>

#include "memtally/metrics_server.hpp"
#include "memtally/standard_counters.hpp"

int main(int argc, char** argv) try {
  memtally::CounterRegistry registry;
  memtally::MetricsOptions options{.port = 0};
  if (argc == 3) options = {argv[1], static_cast<uint16_t>(std::stoi(argv[2]))};
  const memtally::MetricsServer server(registry, options);

  const memtally::RuntimeCounters runtime = add_runtime_counters(registry);
  memtally::DeviceStatistics statistics;
  statistics.record({.kind = memtally::DeviceEvent::Kind::upload, .time_ns = 1'500'000'000, .bytes = 4096});
  const auto device = publish_device_statistics(registry, statistics);
  const auto memory = publish_memory(registry);

  registry.add_category("3D");
  registry.add_counter({"3D", "Cache hits / \"L2\"", R"(In C:\cache, "quoted" \)"}).add(5);
  registry.add_counter({"3D", "cache-hits L2 total", "The same name to Prometheus"}).add(6);
  const auto load = registry.add_counter({.category = "3D",
                                          .name = "Load",
                                          .description = "Per core",
                                          .units = "ratio",
                                          .counter_class = memtally::CounterClass::absolute,
                                          .multiplier = 0.25,
                                          .cores = 2});
  registry.counter(load.uid() + 1).set(-3);

  std::cout << server.port() << std::endl;
  for (std::string line; std::getline(std::cin, line);) runtime.inferences_run.increment();
} catch (const memtally::Error& error) {
  std::cerr << error.what();
  return 1;
}
