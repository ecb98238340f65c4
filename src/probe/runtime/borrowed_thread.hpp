// The probe's part in giving back a thread that `memtally attach` has borrowed.
#pragma once

#include "wire/late_start.hpp"

namespace memtally::probe {

/// Changes where the thread resumes, if its system call needs more than to start again: a transfer that was
/// cut short is finished, and a call that a signal would have ended meanwhile fails with EINTR.
void prepare_to_resume(wire::BorrowedThread& thread);

}  // namespace memtally::probe
