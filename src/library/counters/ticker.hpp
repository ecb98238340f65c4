// A thread that calls a function at fixed deadlines, and takes none of the program's signals.
#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>

#include "memtally/clock.hpp"

namespace memtally::library {

class Ticker {
 public:
  /// Returning false ends the ticks.
  using Tick = std::function<bool()>;

  /// Ticks fall on whole periods from now, so they do not drift. Missed ones are skipped.
  Ticker(const char* thread_name, uint64_t period_ns, Clock clock, Tick tick);
  /// Has the thread tick a last time, and waits for it. It does nothing in a forked child, or on its own
  /// thread during exit.
  ~Ticker();
  Ticker(const Ticker&) = delete;
  Ticker& operator=(const Ticker&) = delete;

 private:
  struct Worker;
  const pid_t pid_;
  std::unique_ptr<Worker> worker_;
};

}  // namespace memtally::library
