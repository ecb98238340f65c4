// Gives each resident byte of a process to one part, and those of live blocks and mappings to their stacks.
#pragma once

#include "collect/rss/address_owners.hpp"
#include "collect/rss/residency.hpp"

namespace memtally::collect {

/// Leaves the time and the swap to the caller.
capture::PeakRssSnapshot attribute_rss(const Residency& residency, const KnownMemory& known);

}  // namespace memtally::collect
