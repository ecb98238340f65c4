#include "library/counters/ticker.hpp"

#include <unistd.h>

#include <condition_variable>
#include <mutex>
#include <thread>
#include <tuple>

#include "base/block_signals.hpp"

namespace memtally::library {

struct Ticker::Worker {
  uint64_t period_ns;
  Clock clock;
  Tick tick;
  uint64_t deadline_ns;

  std::mutex mutex;
  std::condition_variable wake;
  bool stopping = false;
  std::thread thread;

  /// False if the ticker is stopping.
  bool wait_for_deadline() {
    std::unique_lock lock(mutex);
    for (uint64_t now = clock.now_ns(); !stopping; now = clock.now_ns()) {
      if (now >= deadline_ns) {
        deadline_ns += ((now - deadline_ns) / period_ns + 1) * period_ns;
        return true;
      }
      wake.wait_for(lock, std::chrono::nanoseconds(deadline_ns - now));
    }
    return false;
  }

  void run() {
    while (wait_for_deadline())
      if (!tick()) return;
    tick();
  }
};

Ticker::Ticker(const char* thread_name, uint64_t period_ns, Clock clock, Tick tick) : pid_(getpid()) {
  const uint64_t deadline_ns = clock.now_ns() + period_ns;
  worker_.reset(new Worker{period_ns, std::move(clock), std::move(tick), deadline_ns});
  const base::ScopedBlockSignals blocked;
  worker_->thread = std::thread([worker = worker_.get(), thread_name] {
    pthread_setname_np(pthread_self(), thread_name);
    worker->run();
  });
}

Ticker::~Ticker() {
  if (getpid() != pid_) {
    // Joining the parent's thread, or destroying the condition that it waits on, would never return.
    std::ignore = worker_.release();
    return;
  }
  if (worker_->thread.get_id() == std::this_thread::get_id()) {
    // The last thread of a process runs its exit handlers, and that can be this one.
    worker_.release()->thread.detach();
    return;
  }
  {
    const std::lock_guard lock(worker_->mutex);
    worker_->stopping = true;
  }
  worker_->wake.notify_one();
  worker_->thread.join();
}

}  // namespace memtally::library
