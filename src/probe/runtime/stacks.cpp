#include "probe/runtime/stacks.hpp"

#include <utility>

#include "probe/runtime/emit.hpp"
#include "probe/runtime/side_stack.hpp"
#include "wire/process_events.hpp"

namespace memtally::probe {
namespace {

void describe_script_frames(ThreadState& thread, std::span<const ScriptFrame> script) {
  for (const ScriptFrame& frame : script) {
    const uint64_t hash = unwind::extend_hash(1, frame.key);
    std::atomic<uint64_t>& entry = image.described_script_frames[hash % image.described_script_frames.size()];
    if (entry.load(std::memory_order_acquire) == hash) continue;
    const ScriptLocation location = describe_script_frame(frame, thread.scratch);
    send(wire::ScriptFrameDescribed{frame.key, location.line, location.function, location.file});
    entry.store(hash, std::memory_order_release);
  }
}

uint64_t mark_of(const ScriptFrame& frame) { return frame.key ^ frame.anchor; }

/// How many outer script frames are as they were last described, within native frames that are too.
size_t count_kept_script_frames(const ThreadState& thread, std::span<const ScriptFrame> script) {
  const size_t most = std::min(script.size(), thread.described_script_depth);
  size_t kept = 0;
  while (kept < most && thread.described_script_outside[kept] < thread.described_depth &&
         thread.described_script_marks[kept] == mark_of(script[script.size() - 1 - kept]))
    ++kept;
  return kept;
}

struct ScriptChange {
  size_t kept;
  std::span<const ScriptFrame> added;  ///< Innermost first.
};

/// Brings the thread's described script frames up to date, and describes those that the collector lacks.
ScriptChange update_script_frames(ThreadState& thread, ScriptSummary summary) {
  // Most new stacks differ only in the native frames below the interpreter.
  const size_t depth = thread.described_script_depth;
  if (std::exchange(thread.described_script, summary) == summary &&
      (depth == 0 || thread.described_script_outside[depth - 1] < thread.described_depth))
    return {depth};

  const std::span<const ScriptFrame> script =
      std::span(thread.script_frames).first(summary.hash != 0 ? read_script_frames(thread.script_frames) : 0);
  const size_t kept = count_kept_script_frames(thread, script);
  const std::span<const ScriptFrame> added = script.first(script.size() - kept);
  describe_script_frames(thread, added);

  const std::span<const unwind::Frame> frames = thread.walker.frames();
  size_t outside = frames.size();
  thread.described_script_depth = script.size();
  for (size_t index = script.size(); const ScriptFrame& frame : added) {
    while (outside > 1 && frame.anchor >= frames[outside - 2].sp) --outside;
    thread.described_script_marks[--index] = mark_of(frame);
    thread.described_script_outside[index] = static_cast<uint16_t>(outside);
  }
  return {kept, added};
}

[[gnu::noinline]] void describe_stack(ThreadState& thread, wire::StackHash hash, ScriptSummary summary,
                                      bool backs_device) {
  const std::span<const unwind::Frame> frames = thread.walker.frames();
  const std::span<const unwind::Frame> added = frames.subspan(thread.described_depth);
  thread.modules.report(added, thread.scratch);
  const ScriptChange script = update_script_frames(thread, summary);

  // These are the fields of StackDescribed, written as they are produced: the program's stack may be too
  // small for a copy of them.
  const auto produce = [&](auto put) {
    put(thread.walker.is_truncated() || thread.described_script_depth == kMaxScriptFrames);
    put(backs_device);
    put(thread.described_depth);
    put(added.size());
    for (const unwind::Frame& frame : added) put(frame.ip);
    put(2 * script.added.size());
    for (size_t index = 0; index < script.added.size(); ++index) {
      put(script.added[script.added.size() - 1 - index].key);
      put(thread.described_script_outside[script.kept + index]);
    }
    put(script.kept);
  };
  const size_t words = 6 + added.size() + 2 * script.added.size();
  if (!connection.ring.write_message(wire::StackDescribed::kKind, thread.index, hash, words, produce))
    stop_recording();
  thread.described_depth = frames.size();
  described_entry(hash).store(hash, std::memory_order_release);
}

[[gnu::always_inline]] inline wire::StackHash walk_and_describe(ThreadState& thread,
                                                                const unwind::Registers& innermost,
                                                                ScriptSummary script, bool backs_device) {
  thread.walker.walk(innermost);
  thread.described_depth = std::min(thread.described_depth, thread.walker.reused());
  const wire::StackHash hash = thread.walker.hash() + script.hash + backs_device;
  if (described_entry(hash).load(std::memory_order_acquire) == hash) {
    thread.shortcuts.offer(thread.walker);
  } else {
    describe_stack(thread, hash, script, backs_device);
  }
  return hash;
}

}  // namespace

wire::StackHash walk_stack(ThreadState& thread, const unwind::Registers& innermost, ScriptSummary script,
                           bool backs_device) {
  wire::StackHash hash = wire::kNoStack;
  with_stack_room([&] { hash = walk_and_describe(thread, innermost, script, backs_device); });
  return hash;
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
