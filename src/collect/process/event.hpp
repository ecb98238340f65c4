// A message from a process, as the trackers of operations, buffers, counters and devices receive it.
#pragma once

#include <cstdint>

#include "base/ids.hpp"
#include "wire/message.hpp"

namespace memtally::collect {

/// Its words come from the program's memory: they may hold anything.
struct Event {
  wire::Kind kind = 0;
  wire::Words words;
  base::StackId stack{};
  int32_t tid = 0;
  /// What this thread has allocated on the host so far, so that a difference gives an operation's share.
  uint64_t thread_allocations = 0;
  uint64_t thread_allocated_bytes = 0;

  template <class Message>
  Message as() const {
    return wire::decode<Message>(words);
  }
};

/// Turns CLOCK_MONOTONIC into the capture's time.
struct RunClock {
  uint64_t start_ns = 0;
  uint64_t since_start(uint64_t monotonic_ns) const {
    return monotonic_ns > start_ns ? monotonic_ns - start_ns : 0;
  }
};

}  // namespace memtally::collect
