// Starts threads that take none of the program's signals.
#pragma once

#include <pthread.h>

#include <csignal>

namespace memtally::library {

/// Threads that the calling thread starts while one exists begin with every signal blocked. Otherwise a
/// signal that the program blocks, to wait for it later, could be delivered to them and kill it.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous_);
  }
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &previous_, nullptr); }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;

 private:
  sigset_t previous_{};
};

}  // namespace memtally::library
