// operator new and operator delete.
//
// A C++ runtime's own go on to malloc and free, and are recorded there. An allocator's own do not, and are
// recorded here. Either way the real operator runs, so it is the program's new_handler and bad_alloc that it
// meets.
#pragma once

namespace memtally::probe {

void find_operators();

/// Where there is no next operator, as in a C program, ours is withdrawn, so that a C++ library that is
/// loaded later binds to the very operator that it would without the probe.
void withdraw_unmatched_operators();

}  // namespace memtally::probe
