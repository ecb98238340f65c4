// Measures the memory that grows without any call: large blocks that fill, and the stacks of threads.
#pragma once

#include <absl/container/flat_hash_set.h>

#include "collect/heap/gauges.hpp"
#include "collect/rss/address_owners.hpp"
#include "collect/rss/residency.hpp"

namespace memtally::collect {

class ResidentGauges {
 public:
  ResidentGauges(const KnownMemory& known, Gauges& gauges) : known_(known), gauges_(gauges) {}

  void measure(const Residency& residency);

 private:
  void measure_filling(const Residency& residency);

  KnownMemory known_;
  Gauges& gauges_;
  absl::flat_hash_set<std::pair<uint64_t, uint64_t>>
      filling_;  ///< By address, and when a block was allocated.
};

}  // namespace memtally::collect
