#include "probe/stacks.hpp"

#include "probe/emit.hpp"
#include "probe/modules.hpp"
#include "wire/process_events.hpp"

namespace memtally::probe {
namespace {

/// An entry is stored only after its description is in the ring. So whoever finds it writes later in the
/// order.
std::atomic<uint64_t>& described_entry(uint64_t hash) {
  return image.described[(hash >> 20) % image.described.size()];
}

void describe_script_frames(ThreadState& thread, std::span<const ScriptFrame> script) {
  for (const ScriptFrame& frame : script) {
    const uint64_t hash = unwind::extend_hash(1, frame.key);
    if (described_entry(hash).load(std::memory_order_acquire) == hash) continue;
    const ScriptLocation location = describe_script_frame(frame, thread.scratch);
    send(wire::ScriptFrameDescribed{frame.key, location.line, location.function, location.file});
    described_entry(hash).store(hash, std::memory_order_release);
  }
}

[[gnu::noinline]] void describe_stack(ThreadState& thread, wire::StackHash hash,
                                      std::span<const ScriptFrame> script, bool backs_device) {
  const int saved_errno = errno;
  const std::span<const unwind::Frame> frames = thread.walker.frames();
  const std::span<const unwind::Frame> added = frames.subspan(thread.described_depth);
  report_modules(added, thread.scratch);
  describe_script_frames(thread, script);

  // These are the fields of StackDescribed, written as they are produced: the program's stack may be too
  // small for a copy of them.
  const auto produce = [&](auto put) {
    put(thread.walker.is_truncated() || script.size() == ThreadState::kMaxScriptFrames);
    put(backs_device);
    put(thread.described_depth);
    put(added.size());
    for (const unwind::Frame& frame : added) put(frame.ip);
    put(2 * script.size());
    size_t outside = frames.size();
    for (const ScriptFrame& frame : script) {
      while (outside > 1 && frame.anchor >= frames[outside - 2].sp) --outside;
      put(frame.key);
      put(outside);
    }
  };
  const size_t words = 5 + added.size() + 2 * script.size();
  if (!connection.ring.write_message(wire::StackDescribed::kKind, thread.index, hash, words, produce))
    stop_recording();
  thread.described_depth = frames.size();
  described_entry(hash).store(hash, std::memory_order_release);
  errno = saved_errno;
}

}  // namespace

wire::StackHash capture_stack(ThreadState& thread, const unwind::Registers& innermost, bool backs_device) {
  if (thread.is_walking) [[unlikely]]
    return wire::kNoStack;
  thread.is_walking = true;
  std::atomic_signal_fence(std::memory_order_seq_cst);

  thread.walker.walk(innermost);
  thread.described_depth = std::min(thread.described_depth, thread.walker.reused());
  wire::StackHash hash = thread.walker.hash() + backs_device;
  std::span<const ScriptFrame> script;
  if (has_script_frames) {
    script = std::span(thread.script_frames).first(read_script_frames(thread.script_frames));
    for (const ScriptFrame& frame : script) hash = unwind::extend_hash(hash, frame.key);
  }
  if (described_entry(hash).load(std::memory_order_acquire) != hash) [[unlikely]] {
    describe_stack(thread, hash, script, backs_device);
  }

  std::atomic_signal_fence(std::memory_order_seq_cst);
  thread.is_walking = false;
  return hash;
}

}  // namespace memtally::probe
