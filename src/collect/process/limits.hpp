// Finds which of the system's limits has refused a request for memory.
#pragma once

#include <optional>

#include "collect/rss/address_owners.hpp"

namespace memtally::collect {

/// Call while the process waits, just after its request for `bytes` has failed. Nothing if no limit explains
/// it.
std::optional<capture::LimitMet> find_limit_met(const ProcFiles& files, uint64_t bytes,
                                                const KnownMemory& known);

}  // namespace memtally::collect
