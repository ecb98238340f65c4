// Stops the threads of a process for a look, in such a way that it cannot tell afterwards.
//
// A process of its own is the tracer. Whatever ends that process lets the program go on, and a timer kills it
// at a deadline, which works even if all of memtally has been stopped. If the collector dies, it ends in good
// order.
#pragma once

#include <array>
#include <atomic>

#include "collect/process/proc_files.hpp"
#include "holders/scene.hpp"
#include "wire/job.hpp"

namespace memtally::collect {

/// The memory that the tracer shares with the collector and the analyser.
struct PauseRecord {
  enum Phase : uint32_t { stopping, stopped, released };
  static constexpr size_t kMaxThreads = 8192;

  std::atomic<uint32_t> phase;
  std::atomic<int> error;          ///< If it is set, the tracer has ended and has stopped no thread.
  std::atomic<uint64_t> pause_ns;  ///< Set once the program goes on, if it stood still until `released`.
  uint32_t running_threads;        ///< Those that could not be stopped, or not without harm.
  uint32_t thread_count;
  std::array<holders::Thread, kMaxThreads> threads;

  void release() {
    phase.store(released);
    wire::futex_wake_all(phase);
  }
};

/// The whole life of the tracer. It wakes the collector when the phase changes.
void hold_process(const ProcFiles& files, const wire::LookAddresses& addresses, uint64_t deadline_ns,
                  PauseRecord& record, wire::JobPage& job);

}  // namespace memtally::collect
