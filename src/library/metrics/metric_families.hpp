// Counters as Prometheus names and types them.
#pragma once

#include <prometheus/metric_family.h>

#include "memtally/counter_registry.hpp"

namespace memtally::library {

/// One family per counter, each with a valid name of its own. A counter keeps its name as others are added.
std::vector<prometheus::MetricFamily> metric_families(const std::vector<CounterReading>& readings);

}  // namespace memtally::library
