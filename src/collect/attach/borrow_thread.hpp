// Finds a thread of a running process that is at a safe point, and sends it on an errand.
//
// Only one thread is stopped at a time, and the others never notice. This runs in a process of its own, in a
// session of its own. So a kill of memtally or of its process group cannot come between the stop of a thread
// and the repair of the system call that the stop has interrupted.
#pragma once

#include <string>

#include "collect/attach/errand.hpp"
#include "collect/attach/target.hpp"

namespace memtally::collect {

/// Returns once the thread has set off. Throws AttachError.
void borrow_thread(const Target& target, const Errand& errand);

}  // namespace memtally::collect
