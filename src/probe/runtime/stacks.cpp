#include "probe/runtime/stacks.hpp"

#include <utility>

#include "probe/runtime/emit.hpp"
#include "probe/runtime/side_stack.hpp"
#include "wire/process_events.hpp"

namespace memtally::probe {
namespace {

void intern_python_frames(ThreadState& thread, std::span<const PythonFrame> python) {
  for (const PythonFrame& frame : python) {
    const uint64_t hash = unwind::extend_hash(1, frame.key);
    std::atomic<uint64_t>& entry = image.interned_python_frames[wire::python_cache_slot(frame.key)];
    if (entry.load(std::memory_order_acquire) == hash) continue;
    const PythonLocation location = locate_python_frame(frame, thread.scratch);
    send(wire::PythonFrameInterned{frame.key, location.line, location.function, location.file});
    entry.store(hash, std::memory_order_release);
  }
}

uint64_t mark_of(const PythonFrame& frame) { return frame.key ^ frame.anchor; }

/// How many outer Python frames are unchanged since the last interned stack, as are the native frames
/// outside.
size_t count_kept_python_frames(const ThreadState& thread, std::span<const PythonFrame> python) {
  const size_t most = std::min(python.size(), thread.interned_python_depth);
  size_t kept = 0;
  while (kept < most && thread.interned_python_outside[kept] < thread.interned_depth &&
         thread.interned_python_marks[kept] == mark_of(python[python.size() - 1 - kept]))
    ++kept;
  return kept;
}

struct PythonChange {
  size_t kept;
  std::span<const PythonFrame> added;  ///< Innermost first.
};

/// Updates the thread's record of its Python frames, and interns those that the collector does not know yet.
PythonChange update_python_frames(ThreadState& thread, PythonSummary summary) {
  // Most new stacks differ only in the native frames below the interpreter.
  const size_t depth = thread.interned_python_depth;
  if (std::exchange(thread.interned_python, summary) == summary &&
      (depth == 0 || thread.interned_python_outside[depth - 1] < thread.interned_depth))
    return {depth};

  const std::span<const PythonFrame> python =
      std::span(thread.python_frames).first(summary.hash != 0 ? read_python_frames(thread.python_frames) : 0);
  const size_t kept = count_kept_python_frames(thread, python);
  const std::span<const PythonFrame> added = python.first(python.size() - kept);
  intern_python_frames(thread, added);

  const std::span<const unwind::Frame> frames = thread.walker.frames();
  size_t outside = frames.size();
  thread.interned_python_depth = python.size();
  for (size_t index = python.size(); const PythonFrame& frame : added) {
    while (outside > 1 && frame.anchor >= frames[outside - 2].sp) --outside;
    thread.interned_python_marks[--index] = mark_of(frame);
    thread.interned_python_outside[index] = static_cast<uint16_t>(outside);
  }
  return {kept, added};
}

/// The caller then stores the stack's entry in the cache.
[[gnu::noinline]] void intern_stack(ThreadState& thread, wire::StackHash hash, PythonSummary summary,
                                    bool backs_device, wire::StackWeight weight) {
  const std::span<const unwind::Frame> frames = thread.walker.frames();
  const std::span<const unwind::Frame> added = frames.subspan(thread.interned_depth);
  thread.modules.report(added, thread.scratch);
  const PythonChange python = update_python_frames(thread, summary);
  if (has_python_frames && summary.hash == 0 && static_cast<pid_t>(thread.owner.load()) != connection.pid)
    has_native_threads.store(true, std::memory_order_relaxed);

  // The event goes straight into the ring, since the program's stack may be too small for a copy of it.
  const auto address_at = [&](size_t index) { return added[index].ip; };
  const auto python_at = [&](size_t index) -> uint64_t {
    return index % 2 == 0 ? python.added.rbegin()[index / 2].key
                          : thread.interned_python_outside[python.kept + index / 2];
  };
  wire::BasicStackInterned<wire::ComputedWords<decltype(address_at)>,
                           wire::ComputedWords<decltype(python_at)>>
      event{.is_truncated = thread.walker.is_truncated() || thread.interned_python_depth == kMaxPythonFrames,
            .backs_device = backs_device,
            .kept = thread.interned_depth,
            .addresses = {added.size(), address_at},
            .python = {2 * python.added.size(), python_at},
            .python_kept = python.kept,
            .weight = weight};
  size_t words = 0;
  wire::for_each_word(event, [&](uint64_t) { ++words; });
  const auto produce = [&](auto put) { wire::for_each_word(event, put); };
  if (!connection.ring.write_message(event.kKind, thread.index, hash, words, produce)) stop_recording();
  thread.interned_depth = frames.size();
}

/// A stack's weight runs from 1 to this, at which it is heavy.
constexpr unsigned kWeightBits = 14;
constexpr uint64_t kHeavyWeight = 1 << kWeightBits;
static_assert(wire::kHeavyStackBytes >= kHeavyWeight);

/// Even the smallest request counts for something, so a stack that makes very many of them becomes heavy.
size_t counted_bytes(size_t bytes) { return std::max<size_t>({bytes, connection.sample_bytes, 64}); }

uint64_t weight_of(size_t bytes) {
  const uint32_t shift = connection.ring.header().heavy_stack_shift.load(std::memory_order_relaxed) % 64;
  return std::min(counted_bytes(bytes) / (wire::kHeavyStackBytes / kHeavyWeight) >> shift, kHeavyWeight);
}

enum class Known { no, yes, as_light_only };

/// Adds the request to the weight of a light stack. Threads that race here only lose some of that weight.
Known count_request(wire::StackHash hash, size_t bytes) {
  std::atomic<uint64_t>& entry = stack_cache_entry(hash);
  uint64_t seen = entry.load(std::memory_order_acquire);
  if (seen == hash) return Known::yes;
  if ((seen ^ hash) >= kHeavyWeight) return Known::no;
  const uint64_t weight = (seen ^ hash) + weight_of(bytes);
  if (weight >= kHeavyWeight) return Known::as_light_only;
  // A plain store could bring back a hash that another thread has just displaced.
  entry.compare_exchange_strong(seen, hash ^ weight, std::memory_order_relaxed);
  return Known::yes;
}

/// Larger requests keep their own stacks, even in an import.
constexpr size_t kMaxImportRequestBytes = 64 << 10;
/// A whole program can run inside an import. Once a module's body has asked for this much, its stacks are
/// kept.
constexpr size_t kMaxImportBytes = 64 << 20;

/// Makes the thread's stack stand for the import that it is in, if there is one. Otherwise returns kNoStack.
wire::StackHash begin_import(ThreadState& thread, wire::StackHash hash, PythonSummary python, size_t bytes) {
  if (python.hash == 0 || counted_bytes(bytes) > kMaxImportRequestBytes ||
      !connection.ring.header().folds_imports.load(std::memory_order_relaxed)) {
    return wire::kNoStack;
  }
  const PythonImport import = find_python_import(thread.scratch);
  if (!import.frame) return wire::kNoStack;
  if (import.key != thread.import.key) thread.import_room_bytes = kMaxImportBytes;
  if (thread.import_room_bytes < counted_bytes(bytes)) return wire::kNoStack;
  thread.import = import;
  thread.import_stack = hash + 2;  // One more is the same stack's, where it backs a device's buffer.
  intern_stack(thread, thread.import_stack, python, false, wire::StackWeight::import);
  stack_cache_entry(thread.import_stack).store(thread.import_stack, std::memory_order_release);
  return thread.import_stack;
}

[[gnu::always_inline]] inline wire::StackHash walk_and_intern(ThreadState& thread,
                                                              const unwind::Registers& innermost,
                                                              PythonSummary python,
                                                              unwind::PinnedFrames pinned, bool backs_device,
                                                              size_t bytes) {
  thread.walker.walk(innermost);
  thread.interned_depth = std::min(thread.interned_depth, thread.walker.reused());
  const wire::StackHash hash = thread.walker.hash() + python.hash + backs_device;
  const Known known = count_request(hash, bytes);
  if (known == Known::yes) {
    thread.shortcuts.offer(thread.walker, pinned);
    return hash;
  }
  if (known == Known::no && !backs_device) {
    if (const wire::StackHash import = begin_import(thread, hash, python, bytes)) return import;
  }
  const uint64_t weight = known == Known::no ? std::max<uint64_t>(weight_of(bytes), 1) % kHeavyWeight : 0;
  intern_stack(thread, hash, python, backs_device,
               weight == 0 ? wire::StackWeight::heavy : wire::StackWeight::light);
  stack_cache_entry(hash).store(hash ^ weight, std::memory_order_release);
  return hash;
}

}  // namespace

wire::StackHash walk_stack(ThreadState& thread, const unwind::Registers& innermost, PythonSummary python,
                           unwind::PinnedFrames pinned, bool backs_device, size_t bytes,
                           wire::StackHash guess) {
  if (guess != wire::kNoStack && count_request(guess, bytes) == Known::yes) return guess;
  wire::StackHash hash = wire::kNoStack;
  with_stack_room([&] { hash = walk_and_intern(thread, innermost, python, pinned, backs_device, bytes); });
  return hash;
}

wire::StackHash pin_stack(ThreadState& thread, const unwind::Registers& innermost, uintptr_t address) {
  // A signal handler may capture a stack between any two of these stores.
  const auto store = [](uintptr_t& word, uintptr_t value) {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    word = value;
    std::atomic_signal_fence(std::memory_order_seq_cst);
  };
  PinnedStack& pinned = thread.pinned;
  store(pinned.native.from, 0);
  pinned.native.key = 0;
  pinned.python_position = has_python_frames ? python_position() : PythonPosition{};
  pinned.python = has_python_frames ? summarise_python_frames() : PythonSummary{};
  store(pinned.native.from, UINTPTR_MAX);
  const wire::StackHash hash = capture_stack(thread, innermost, false, wire::kHeavyStackBytes);

  // The hash of an import's stack does not tell its native frames apart.
  constexpr uintptr_t kMaxBytesToLocal = 64 << 10;
  const bool may_pin =
      hash != wire::kNoStack && !thread.import.frame && address - innermost.sp < kMaxBytesToLocal;
  store(pinned.native.key, unwind::extend_hash(hash - pinned.python.hash, address));
  store(pinned.native.from, may_pin ? address : 0);
  return hash;
}

wire::StackHash import_stack(ThreadState& thread, size_t bytes) {
  const size_t counted = counted_bytes(bytes);
  if (counted > kMaxImportRequestBytes) return wire::kNoStack;
  if (counted > thread.import_room_bytes || !is_in_python_import(thread.import) ||
      stack_cache_entry(thread.import_stack).load(std::memory_order_acquire) != thread.import_stack) {
    thread.import.frame = nullptr;
    return wire::kNoStack;
  }
  thread.import_room_bytes -= counted;
  return thread.import_stack;
}

bool recover_abandoned_walk(ThreadState& thread) {
  bool is_abandoned = false;
  // From another stack, such as a fiber that a handler has switched to, there is no telling.
  with_stack_room(
      [&] { is_abandoned = !local.stack.is_on_side_stack && unwind::has_left_call(thread.walking_sp); });
  if (is_abandoned) thread.forget_stack();
  return is_abandoned;
}

}  // namespace memtally::probe
