// Segments of shared memory, which take memory for as long as they exist, whether they are mapped or not.
#pragma once

#include <cstdint>

#include "unwind/walker.hpp"

namespace memtally::probe {

/// Tells the collector of the descriptor if it is a memfd or a file in /dev/shm, and then returns its inode.
/// Otherwise returns 0.
uint64_t report_segment(int descriptor, const unwind::Registers& caller);

}  // namespace memtally::probe
