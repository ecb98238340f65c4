#include "probe/runtime/thread_state.hpp"

#include <sys/mman.h>

#include "probe/runtime/emit.hpp"
#include "probe/runtime/side_stack.hpp"
#include "wire/process_events.hpp"

namespace memtally::probe {

constinit thread_local Local local;

namespace {

constinit std::array<std::atomic<ThreadState*>, wire::kMaxThreads> thread_states{};
constinit std::atomic<uint32_t> thread_state_count;
// Looking for a dead thread's state takes a system call for each live one. After a search in vain, as many
// states again are made without one. So the cost per thread is constant, and there are at most twice as many
// as needed.
constinit std::atomic<uint32_t> search_threshold = 1;
constinit std::atomic<uint32_t> search_cursor;

bool is_abandoned(uint64_t owner, uint32_t image_number) {
  // A thread keeps its state from one attach to the next, since it may be in a hook all that time.
  if (owner >> 32 != image_number && !connection.is_late) return true;
  const auto tid = static_cast<pid_t>(owner);
  return tid != 0 && wire::system_call(SYS_tgkill, connection.pid, tid, 0) == -ESRCH;
}

ThreadState* take_abandoned_state(uint64_t new_owner) {
  const uint32_t count = std::min<uint32_t>(thread_state_count.load(), wire::kMaxThreads);
  if (count < search_threshold.load()) return nullptr;
  for (uint32_t i = 0; i < count; ++i) {
    ThreadState* state = thread_states[search_cursor.fetch_add(1) % count].load(std::memory_order_acquire);
    if (!state) continue;
    uint64_t owner = state->owner.load();
    if (is_abandoned(owner, new_owner >> 32) && state->owner.compare_exchange_strong(owner, new_owner)) {
      state->forget_stack();
      return state;
    }
  }
  search_threshold.store(std::min<uint32_t>(2 * count, wire::kMaxThreads));
  return nullptr;
}

ThreadState* take_own_state(uint64_t new_owner) {
  uint64_t owner = local.state && connection.is_late ? local.state->owner.load() : 0;
  if (static_cast<pid_t>(owner) == 0 || static_cast<pid_t>(owner) != static_cast<pid_t>(new_owner) ||
      !local.state->owner.compare_exchange_strong(owner, new_owner))
    return nullptr;
  local.state->forget_stack();
  local.restart_sampling();
  return local.state;
}

ThreadState* make_state(uint64_t owner) {
  const uint32_t index = thread_state_count.fetch_add(1);
  if (index >= wire::kMaxThreads) return nullptr;
  auto* state =
      static_cast<ThreadState*>(map_directly(nullptr, sizeof(ThreadState), MAP_PRIVATE | MAP_ANONYMOUS, -1));
  if (!state) return nullptr;
  state->owner.store(owner);
  state->index = static_cast<wire::ThreadIndex>(index);
  thread_states[index].store(state, std::memory_order_release);
  return state;
}

[[gnu::noinline]] void attach_to_state() {
  const uint32_t image_number = image.number.load();
  if (image_number == 0 || is_attached()) return;
  // A vfork child runs on its parent's thread-local data, but its id dies first. Id 0 is never taken for
  // dead.
  const auto tid = static_cast<pid_t>(own_pid() == connection.pid ? wire::system_call(SYS_gettid) : 0);
  const uint64_t owner = uint64_t{image_number} << 32 | static_cast<uint32_t>(tid);
  ThreadState* state = take_own_state(owner);
  if (!state) state = take_abandoned_state(owner);
  if (!state) state = make_state(owner);
  if (!state) return give_up_recording();

  local.state = state;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  local.image_number = image_number;
  // glibc keeps a thread's descriptor at the top of its stack, except for the first thread's.
  send(wire::ThreadStarted{tid, tid != connection.pid && tid != 0 ? pthread_self() : 0});
  send(wire::Mapped{reinterpret_cast<uintptr_t>(state), sizeof *state, wire::MappingKind::profiler});
}

}  // namespace

ThreadState* attach_thread() {
  if (!ensure_connected()) return nullptr;
  with_stack_room([] { attach_to_state(); });
  return is_attached() ? local.state : nullptr;
}

}  // namespace memtally::probe
