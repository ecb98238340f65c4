#include "probe/hooks/heap/recording.hpp"

#include "probe/runtime/emit.hpp"
#include "probe/runtime/late_start.hpp"
#include "probe/runtime/modules.hpp"
#include "probe/runtime/rss_snapshots.hpp"
#include "probe/runtime/side_stack.hpp"
#include "probe/runtime/stacks.hpp"
#include "wire/process_events.hpp"
#include "wire/sampling.hpp"

namespace memtally::probe {

constinit WatchedBlocks watched_blocks;
constinit std::atomic<bool> releases_are_filtered;

namespace {

using wire::SlotKind;

[[gnu::noinline]] void write_when_room(uint64_t position, SlotKind kind, const void* block, size_t bytes,
                                       wire::StackHash stack) {
  std::optional<uint64_t> room;
  with_stack_room([&] { room = connection.ring.make_room(position, 1); });
  room ? connection.ring.fill(*room, kind, local.state->index, id_of(block), bytes, stack) : stop_recording();
}

[[gnu::always_inline]] inline void write(const ThreadState& thread, SlotKind kind, const void* block,
                                         size_t bytes = 0, wire::StackHash stack = wire::kNoStack) {
  const wire::RingWriter ring = connection.ring;
  const uint64_t position = ring.reserve(1);
  if (!ring.has_room(position, 1)) return write_when_room(position, kind, block, bytes, stack);
  ring.fill(position, kind, thread.index, id_of(block), bytes, stack);
}

/// The thread, if it is to record a block of this size for this caller.
[[gnu::always_inline]] inline ThreadState* recorder_of(size_t bytes, uintptr_t return_address) {
  if (local.ignores_allocations || resolved_next.allocator.contains(return_address)) [[unlikely]]
    return nullptr;
  ThreadState* thread = this_thread();
  if (!thread) [[unlikely]] {
    leave_if_late();
    return nullptr;
  }
  return connection.sample_bytes == 0 || sample_block(bytes) ? thread : nullptr;
}

/// Roughly what a watched block stands for: itself, or if it was sampled, many others too.
size_t weight_bytes(WatchedBlocks::Note note) {
  const size_t most_bytes = size_t{1} << note.size_bits;
  return most_bytes > wire::kLargeBlockBytes ? most_bytes : std::max(most_bytes, connection.sample_bytes);
}

[[gnu::noinline]] void watch(void* block, size_t bytes) {
  const WatchedBlocks::Note note{.size_bits = static_cast<uint8_t>(std::bit_width(bytes))};
  watched_blocks.add(block, note);
  stop_if_abandoned();
  if (has_python_frames) notice_cycle_collector();
  count_sized_allocation(weight_bytes(note));
  local.bytes_to_sample_at_record = local.bytes_to_sample();
}

[[gnu::always_inline]] inline void write_block(ThreadState& thread, SlotKind kind, void* block, size_t bytes,
                                               const unwind::Registers& caller) {
  count_allocation();
  if (connection.sample_bytes != 0 || bytes >= wire::kLargeBlockBytes) [[unlikely]]
    watch(block, bytes);
  write(thread, kind, block, bytes, capture_stack(thread, caller, bytes >= local.backing_bytes, bytes));
}

[[gnu::noinline]] bool release_watched(void* block, size_t kept_bytes) {
  const auto note = watched_blocks.remove(block);
  if (!note) return false;
  if (note->is_module) on_module_freed(block);
  if (has_python_frames) notice_cycle_collector();
  if (kept_bytes < (size_t{1} << note->size_bits) / 2) before_sized_release(weight_bytes(*note));
  return true;
}

/// Whether sampling has skipped a block since the last record. The collector needs it to find temporaries.
bool has_skipped() { return local.bytes_to_sample() != local.bytes_to_sample_at_record; }

/// True if the collector knows the block, or may.
[[gnu::always_inline]] inline bool prepare_release(void* block, size_t kept_bytes) {
  const bool was_watched = watched_blocks.may_contain(block) && release_watched(block, kept_bytes);
  if (connection.sample_bytes != 0) return was_watched;
  before_small_release();
  return true;
}

[[gnu::noinline]] void free_slowly(void* block) {
  const auto free = next().free;
  record_release(block);
  free(block);
}

[[gnu::noinline]] void free_when_room(void* block, uint64_t position) {
  write_when_room(position, SlotKind::release, block, 0, wire::kNoStack);
  resolved_next.free(block);
}

}  // namespace

void erase_old_contents(void* block, size_t kept_bytes, size_t bytes) {
  // With 1 KiB, stale pointers gave an eighth of PyTorch's leaked graphs to false holders. Larger blocks
  // mostly hold numbers, and zeroing them would make untouched pages resident.
  constexpr size_t kMaxErasedBytes = 4096;
  if (block && bytes > kept_bytes && bytes - kept_bytes <= kMaxErasedBytes)
    std::memset(static_cast<char*>(block) + kept_bytes, 0, bytes - kept_bytes);
}

void record_allocation(void* block, size_t bytes, const unwind::Registers& caller) {
  if (local.rounded_bytes != 0) [[unlikely]] {
    if (bytes == local.rounded_bytes) bytes = local.requested_bytes;
    local.rounded_bytes = 0;
  }
  if (!block) [[unlikely]] {
    if (!local.ignores_allocations && !next().allocator.contains(caller.ip))
      report_failed_request(bytes, caller);
  } else if (ThreadState* thread = recorder_of(bytes, caller.ip)) {
    write_block(*thread, SlotKind::allocate, block, bytes, caller);
  }
}

void record_release(void* block) {
  if (!block) return;
  const ThreadState* thread = this_thread();
  if (thread && prepare_release(block, 0)) write(*thread, SlotKind::release, block, has_skipped());
  // A child that is forked later may be recorded, and must not take an unloaded module for a loaded one.
  if (!thread && watched_blocks.may_contain(block) && watched_blocks.remove(block)) on_module_freed(block);
}

// Every call here is a jump, so that it needs no frame.
[[gnu::noinline]] void free_recorded(void* block) {
  if (!block || !is_attached() || connection.sample_bytes != 0 || watched_blocks.may_contain(block) ||
      !resolved_next.is_resolved.load(std::memory_order_acquire) || !count_quiet_release()) [[unlikely]]
    return free_slowly(block);
  const wire::RingWriter ring = connection.ring;
  const uint64_t position = ring.reserve(1);
  if (!ring.has_room(position, 1)) return free_when_room(block, position);
  ring.fill(position, SlotKind::release, local.state->index, reinterpret_cast<uintptr_t>(block));
  resolved_next.free(block);
}

const ThreadState* begin_resize(void* block, size_t bytes) {
  const ThreadState* thread = block ? this_thread() : nullptr;
  if (!thread || !prepare_release(block, bytes)) return nullptr;
  write(*thread, SlotKind::resize_begin, block, has_skipped());
  return thread;
}

void end_resize(const ThreadState* thread, void* block, void* moved, size_t bytes,
                const unwind::Registers& caller) {
  if (!thread) {
    if (moved || bytes != 0) record_allocation(moved, bytes, caller);
  } else if (!moved && bytes != 0) {
    if (connection.sample_bytes != 0) watched_blocks.add(block, {});
    write(*thread, SlotKind::resize_failed, nullptr);
    record_allocation(nullptr, bytes, caller);
  } else if (ThreadState* recorder = moved ? recorder_of(bytes, caller.ip) : nullptr) {
    write_block(*recorder, SlotKind::resize_end, moved, bytes, caller);
  } else {
    write(*thread, SlotKind::resize_end, nullptr);
  }
}

[[gnu::noinline]] void* resize_recorded(void* block, size_t bytes) {
  const auto realloc = next().realloc;
  return record_resize(block, bytes, unwind::caller(), [=] {
    if (!connection.takes_looks || !resolved_next.usable_size) [[likely]]
      return realloc(block, bytes);
    // A program may have used all that the allocator gave it.
    const size_t kept_bytes = block ? resolved_next.usable_size(block) : 0;
    void* moved = realloc(block, bytes);
    erase_old_contents(moved, kept_bytes, bytes);
    return moved;
  });
}

}  // namespace memtally::probe
