// The thread that has CUPTI deliver its records.
//
// It also makes the calls that the program would otherwise have to make itself, at its exit and at a
// handover. Such a call can hang inside CUPTI, and is not safe in a signal handler. Waiting for this thread
// has a deadline and is safe anywhere.
#pragma once

#include <cstdint>

namespace memtally::probe::cuda {

/// Without the thread, records still come when a buffer is full and at exit.
void start_flusher();

/// Each includes those before it.
enum class Chore : uint32_t {
  flush = 1,         ///< Deliver every record, finished or not.
  stop_records = 3,  ///< And turn them off.
};

/// Waits for the thread to do it, and returns whether it did so in time.
bool ask_flusher(Chore chore);
/// The same, but if the thread could not be started, the caller does it. This is not for a signal handler.
bool get_done(Chore chore);

}  // namespace memtally::probe::cuda
