// Finds what a forked child has copied of its parent's memory.
//
// After a fork both share every page, until either writes to it. Python writes a reference count whenever it
// reads an object, so a worker that only reads its parent's list still copies all of it.
#pragma once

#include "collect/rss/address_owners.hpp"

namespace memtally::collect {

/// The bytes of the parent's live blocks whose pages the child no longer shares, for the stacks with most.
/// `inherited` is what the child was forked with, at `fork_ns`.
std::vector<capture::StackValue> copied_bytes(const ProcFiles& child, std::span<const AddressRange> inherited,
                                              uint64_t fork_ns, const KnownMemory& parent);

}  // namespace memtally::collect
