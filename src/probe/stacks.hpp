// Turns the calling thread's stack into a hash that the collector knows.
#pragma once

#include "probe/thread_state.hpp"

namespace memtally::probe {

/// kNoStack in a signal handler that has interrupted this very function.
wire::StackHash capture_stack(ThreadState& thread, const unwind::Registers& innermost,
                              bool backs_device = false);

}  // namespace memtally::probe
