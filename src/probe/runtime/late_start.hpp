// Records a process that was already running, and leaves it again.
//
// The probe is then loaded with dlopen, and stays loaded, since a thread may be inside a hook at any time. It
// does nothing until its start function is called (wire/late_start.hpp).
//
// Nobody needs to tell it to leave. Once its ring is closed or the collector is gone, the next thread that
// allocates puts back what was changed. So a detach and a kill of memtally end in the same way.
#pragma once

#include <atomic>

#include "probe/runtime/connection.hpp"

namespace memtally::probe {

/// Set from a late start until the probe has left.
extern constinit std::atomic<bool> has_late_hooks [[gnu::visibility("hidden")]];

/// Takes the hooks out, unless the process is being recorded or another thread is in the way. The caller must
/// not be inside the allocator.
void leave();

/// For a hook that finds the process unrecorded.
inline void leave_if_late() {
  if (has_late_hooks.load(std::memory_order_relaxed)) leave();
}

/// For a hook that takes a sample. Samples would take long to fill the ring, which is how the probe otherwise
/// learns that memtally has been killed.
inline void stop_if_abandoned() {
  if (connection.is_late && connection.job->is_collector_gone()) stop_recording();
}

/// The program is about to install a seccomp filter, under which it is too late to leave.
void leave_before_sandbox();

/// A child that is forked while the hooks are being switched could find the loader's lock taken for good.
void hold_switching_for_fork();
void release_switching_after_fork();

}  // namespace memtally::probe
