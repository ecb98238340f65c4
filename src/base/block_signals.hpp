// Starts threads that take none of the program's signals.
#pragma once

#include <pthread.h>

#include <csignal>

namespace memtally::base {

/// Threads that the calling thread starts while one exists begin with every signal blocked. Otherwise a
/// signal that the program blocks, to wait for it later, could be delivered to them and kill it.
class ScopedBlockSignals {
 public:
  ScopedBlockSignals() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous_);
  }
  ~ScopedBlockSignals() { pthread_sigmask(SIG_SETMASK, &previous_, nullptr); }
  ScopedBlockSignals(const ScopedBlockSignals&) = delete;
  ScopedBlockSignals& operator=(const ScopedBlockSignals&) = delete;

 private:
  sigset_t previous_{};
};

}  // namespace memtally::base
