// What the collector shares with every process of a run: a private directory that holds a socket, over which
// each process image hands in its ring, and one page of memory.
#pragma once

#include <pthread.h>
#include <sched.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdint>

#include "wire/futex.hpp"
#include "wire/looks.hpp"
#include "wire/wait_clock.hpp"

namespace memtally::wire {

constexpr const char* kJobVariable = "MEMTALLY_JOB";  ///< Names the directory.
constexpr const char* kJobPageName = "/page";
constexpr const char* kJobSocketName = "/socket";

/// The probe and the collector come from one build, so this only guards against a mix-up of two versions.
constexpr uint64_t kJobMagic = 0x6d656d74616c0002;

struct JobPage {
  uint64_t magic;
  uint64_t sample_bytes;  ///< 0 for exact recording.
  uint64_t object_sample_bytes;
  /// As `seccomp_level` gives it for memtally itself. A process with more has been put in a sandbox since.
  uint64_t seccomp_level;
  uint64_t takes_looks;

  /// Robust, and held by the collector for as long as it records: the kernel marks it when the collector
  /// dies.
  pthread_mutex_t collector_alive;
  std::atomic<uint64_t> heartbeat;
  /// Shared by the whole job, so that a stopped collector delays the job once, and not once for each process.
  WaitClock without_heartbeat;
  std::atomic<uint32_t> collector_sleeps;
  std::atomic<uint32_t> program_processor;  ///< Where the last thread to call for the collector ran.

  /// Forks whose child has yet to connect. The run is not over while there are any.
  std::atomic<int32_t> pending_forks;
  /// Processes that stopped recording because the collector did not answer.
  std::atomic<uint32_t> gave_up;
  /// Processes that could not hand in a ring, and the pids of the latest.
  std::atomic<uint32_t> unconnected;
  std::array<std::atomic<int32_t>, 256> unconnected_pids;

  /// Only reads the mutex: taking it, even for a moment, could be interrupted.
  bool is_collector_gone() const {
    const auto word =
        static_cast<uint32_t>(__atomic_load_n(&collector_alive.__data.__lock, __ATOMIC_RELAXED));
    return (word & FUTEX_TID_MASK) == 0;
  }

  /// For the program's threads.
  void call_collector() {
    const int saved_errno = errno;
    program_processor.store(sched_getcpu(), std::memory_order_relaxed);
    errno = saved_errno;
    wake_collector();
  }

  void wake_collector() {
    if (collector_sleeps.exchange(0)) futex_wake_all(collector_sleeps);
  }
};

/// What a process sends over the socket, together with its ring's descriptor.
struct Hello {
  int32_t pid;         ///< As the process itself sees it.
  int32_t parent_pid;  ///< For a forked process: that of the image that it was copied from.
  uint32_t is_forked;
  uint32_t is_attached;  ///< It was already running when the recording began.
  uint64_t time_ns;
  uint64_t program_break;
  LookAddresses look;
};

}  // namespace memtally::wire
