// What the probe keeps for each thread.
//
// A few words are thread-local. The rest is mapped on first use and passed on once its thread has died, which
// needs no destructor: a thread may allocate until its very last instruction.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "probe/runtime/adapters.hpp"
#include "probe/runtime/connection.hpp"
#include "probe/runtime/modules.hpp"
#include "unwind/shortcuts.hpp"
#include "wire/message.hpp"

namespace memtally::probe {

/// The outer part of a thread's stack, while a call that cannot change it lasts: see pin_stack.
struct PinnedStack {
  unwind::PinnedFrames native;     ///< `from` is 0 if nothing is pinned.
  PythonPosition python_position;  ///< Its frame is waiting for that call.
  PythonSummary python;
};

struct ThreadState {
  std::atomic<uint64_t> owner;  ///< The image's number and the thread's id.
  wire::ThreadIndex index;
  /// The stack pointer of the hook that is using the members below, or 0. While it is set, a hook in a signal
  /// handler must not touch them.
  uintptr_t walking_sp;
  /// How many outer frames the walker shares with the last stack that was interned.
  size_t interned_depth;
  PinnedStack pinned;
  RecentModules modules;
  unwind::Shortcuts shortcuts;
  unwind::Walker walker;
  std::array<PythonFrame, kMaxPythonFrames> python_frames;
  // The Python frames of the last stack that was interned. The arrays have the outermost first.
  PythonSummary interned_python;
  size_t interned_python_depth;
  std::array<uint64_t, kMaxPythonFrames> interned_python_marks;
  std::array<uint16_t, kMaxPythonFrames> interned_python_outside;
  // The import that the thread's small requests go to, if `import.frame` is set.
  PythonImport import;
  wire::StackHash import_stack;
  size_t import_room_bytes;

  std::array<char, wire::kMaxTextBytes> scratch;

  /// Forgets the last stack, which a hook that never finished may have left half updated.
  void forget_stack() {
    walker.forget();
    shortcuts.forget();
    walking_sp = interned_depth = interned_python_depth = pinned.native.from = 0;
    interned_python = {};
    import = {};
  }
};
static_assert(sizeof(ThreadState) <= 72 << 10);

/// What is known of the thread's own stack: see side_stack.hpp.
struct OwnStack {
  /// With its stack pointer in this range, the thread has room for any of the probe's work.
  uintptr_t roomy_from = 0;
  size_t roomy_bytes = 0;
  uintptr_t cramped_until = 0;  ///< Up to here, it is on another stack or near the end of its own.
  bool is_on_side_stack = false;
};

struct Local {
  /// A block of fewer bytes is not recorded, and only counts this down. Always 0 in exact recording.
  size_t skip_bytes = 0;
  size_t more_skip_bytes = 0;  ///< The rest of the way to the next sample.
  size_t bytes_to_sample_at_record = 0;
  uint64_t random = 0;
  bool has_drawn = false;  ///< Whether the way to the first sample has been chosen.

  uint32_t image_number = UINT32_MAX;  ///< `state` is good while this is the image's.
  ThreadState* state = nullptr;
  OwnStack stack;

  // How far releases are ahead of allocations: see rss_snapshots.hpp.
  size_t net_released_bytes = 0;
  uint32_t net_releases = 0;

  bool ignores_allocations = false;
  size_t backing_bytes = SIZE_MAX;  ///< Allocations of at least this size back a device buffer.

  /// operator new is about to ask malloc for `rounded_bytes`, though the program asked for `requested_bytes`.
  size_t rounded_bytes = 0;
  size_t requested_bytes = 0;

  size_t bytes_to_sample() const { return skip_bytes + more_skip_bytes; }
  void restart_sampling() {
    random = skip_bytes = more_skip_bytes = 0;
    has_drawn = false;
  }
};

extern constinit thread_local Local local [[gnu::visibility("hidden"), gnu::tls_model("initial-exec")]];

ThreadState* attach_thread();

/// Whether `local.state` is good.
[[gnu::always_inline]] inline bool is_attached() {
  return local.image_number == image.number.load(std::memory_order_relaxed);
}

/// Null if the process is not being recorded.
[[gnu::always_inline]] inline ThreadState* this_thread() {
  if (is_attached()) [[likely]]
    return local.state;
  return attach_thread();
}

}  // namespace memtally::probe
