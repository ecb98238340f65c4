// This process image's link to the collector. It holds no descriptor: all that stays is shared memory.
#pragma once

#include <sys/types.h>

#include <array>
#include <atomic>
#include <cstdint>

#include "wire/ring_writer.hpp"
#include "wire/sampling.hpp"
#include "wire/stack_folding.hpp"

namespace memtally::probe {

#ifdef __x86_64__
constexpr size_t kLargestPage = 4 << 10;
#else
constexpr size_t kLargestPage = 64 << 10;
#endif

constexpr size_t kMaxSideStacks = 256;

/// What a new thread is to run, on its way from pthread_create to that thread.
struct ThreadStart {
  std::atomic<void* (*)(void*)> function;  ///< Null while it is vacant.
  void* argument;
};

/// The kernel zeroes this in a child, however it was forked. A vfork child shares it, and counts as its
/// parent.
struct alignas(kLargestPage) ImageState {
  enum Phase : uint32_t { unconnected, connecting, settled };

  std::atomic<uint32_t> number;  ///< 0 unless the image is being recorded.
  std::atomic<Phase> phase;
  // For a late start. They are here so that a child never finds them set by a thread that it lacks.
  std::atomic<bool> is_switching;  ///< A thread is putting the hooks in, or taking them out.
  std::atomic<bool> is_patching;   ///< A thread has unsealed a page of a module.
  std::atomic<int32_t> forks_under_way;
  alignas(128) std::array<std::atomic<bool>, kMaxSideStacks> side_stack_is_taken;
  std::array<ThreadStart, 1024> thread_starts;
  /// Hashes of stacks and Python frames that the collector has been told of. A newer one may push an older
  /// one out.
  std::array<std::atomic<uint64_t>, wire::kStackCacheSlots> interned_stacks;
  std::array<std::atomic<uint64_t>, wire::kPythonCacheSlots> interned_python_frames;
};

struct Connection {
  wire::RingWriter ring;
  wire::JobPage* job = nullptr;
  uint64_t sample_bytes = 0;
  uint64_t object_sample_bytes = wire::kObjectSampleBytes;
  bool takes_looks = false;
  bool is_late = false;  ///< The probe was not preloaded: see late_start.hpp.
  pid_t pid = 0;         ///< Of the image that connected.
  /// The probe only forwards calls, here and in every forked child, and makes no system call of its own.
  /// Only a late start lowers it again.
  std::atomic<bool> is_disconnected_for_good;
  std::atomic<bool> locks_new_memory;  ///< The program has called mlockall with MCL_FUTURE.
};

extern constinit ImageState image [[gnu::visibility("hidden")]];
extern constinit Connection connection [[gnu::visibility("hidden")]];

/// Connects this image, unless that has been tried. True if it is being recorded.
bool ensure_connected();

/// Connects a process that was already running to the job in that directory. No hook may be recording.
bool connect_late(const char* directory);

/// Lets go of the ring's memory, once a late recording is over.
void release_ring();

/// Zeroes a table, and gives its pages back to the kernel.
void discard(void* table, size_t bytes);

/// For when the ring has refused a record. The program runs on.
void stop_recording();
/// The same for any other failure.
void give_up_recording();

/// True if the image was being recorded until now.
bool disconnect_for_good();

inline pid_t own_pid() { return static_cast<pid_t>(wire::system_call(SYS_getpid)); }

/// Like getenv, which bash and others replace with a version that does not work until they have started.
const char* find_variable(const char* name);

/// Calls the kernel directly, since the probe's own mappings must not pass its hooks or anybody else's.
void* map_directly(void* address, size_t bytes, int flags, int descriptor);

}  // namespace memtally::probe
