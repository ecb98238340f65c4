// Sends the counters of every registry to the capture: when they change, and a last time at exit.
//
// Without a probe none of this does anything. With one, a thread looks for changes, so that a program that is
// killed still leaves recent values. That thread takes no signal and never keeps the process alive.
#pragma once

#include <span>

#include "memtally/counter_registry.hpp"

namespace memtally::library {

/// Starts to record a counter's values on behalf of `owner`.
void record_counter(const void* owner, const CounterInfo& info, std::span<const Counter> values);

/// Sends the final values of `owner`'s counters, and forgets them.
void finish_counters(const void* owner) noexcept;

/// A counter is being written. A forked child has no thread until its first call of this: most children exec
/// or never count, and some need to be single-threaded.
void note_counter_use() noexcept;

}  // namespace memtally::library
