#include "probe/runtime/side_stack.hpp"

#include <pthread.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include <csignal>

#include "probe/runtime/emit.hpp"
#include "unwind/readable.hpp"
#include "wire/process_events.hpp"

/// Calls `function(argument)` with the stack pointer at `top`. Its unwind table leads back to the caller's
/// stack.
extern "C" [[gnu::visibility("hidden")]] void memtally_call_on_stack(void* argument, void (*function)(void*),
                                                                     void* top);

#if defined(__x86_64__)
asm(R"(
  .pushsection .text
  .type memtally_call_on_stack, @function
memtally_call_on_stack:
  .cfi_startproc
  push %rbp
  .cfi_def_cfa_offset 16
  .cfi_offset %rbp, -16
  mov %rsp, %rbp
  .cfi_def_cfa_register %rbp
  mov %rdx, %rsp
  call *%rsi
  leave
  .cfi_def_cfa %rsp, 8
  ret
  .cfi_endproc
  .size memtally_call_on_stack, . - memtally_call_on_stack
  .popsection
)");
#elif defined(__aarch64__)
asm(R"(
  .pushsection .text
  .balign 4
  .type memtally_call_on_stack, %function
memtally_call_on_stack:
  .cfi_startproc
  stp x29, x30, [sp, #-16]!
  .cfi_def_cfa_offset 16
  .cfi_offset x29, -16
  .cfi_offset x30, -8
  mov x29, sp
  .cfi_def_cfa_register x29
  mov sp, x2
  blr x1
  mov sp, x29
  ldp x29, x30, [sp], #16
  .cfi_def_cfa sp, 0
  .cfi_restore x29
  .cfi_restore x30
  ret
  .cfi_endproc
  .size memtally_call_on_stack, . - memtally_call_on_stack
  .popsection
)");
#else
void memtally_call_on_stack(void* argument, void (*function)(void*), void*) { function(argument); }
#endif

namespace memtally::probe {
namespace {

using wire::system_call;

/// About twice what the deepest work takes, which is a general walk.
constexpr uintptr_t kNeededStackBytes = 8 << 10;
constexpr size_t kSideStackBytes = 32 << 10;

/// Each is mapped on first use, and belongs to whoever has set its flag in `image.side_stack_is_taken`.
constinit std::array<char*, kMaxSideStacks> side_stacks{};

/// Whether `sp` is on the thread's own stack, with room below. That stack ends in the auxiliary vector or,
/// for all but the first thread, in the thread's descriptor. All of it can be read, and a guard lies below
/// it.
[[gnu::noinline]] bool find_room(uintptr_t sp) {
  OwnStack& stack = local.stack;
  if (stack.roomy_from == 0) {
    const bool is_first = system_call(SYS_gettid) == system_call(SYS_getpid);
    stack.roomy_from = is_first ? getauxval(AT_RANDOM) : pthread_self();
  }
  if (sp > stack.cramped_until && sp < stack.roomy_from) {
    const uintptr_t page = sp & -unwind::kSmallestPage;
    if (unwind::is_readable(page - kNeededStackBytes, stack.roomy_from)) {
      // In this order, a signal handler never sees a range that is too large.
      const uintptr_t end = stack.roomy_from + stack.roomy_bytes;
      stack.roomy_from = page;
      std::atomic_signal_fence(std::memory_order_seq_cst);
      stack.roomy_bytes = end - page;
    } else {
      stack.cramped_until = sp;
    }
  }
  return sp - stack.roomy_from < stack.roomy_bytes;
}

/// The index of a stack that is now the caller's, or kMaxSideStacks if there is none.
size_t take_side_stack() {
  // Threads start in different places, so each usually has one to itself.
  const size_t first = unwind::extend_hash(0, id_of(&local));
  for (size_t i = 0; i < kMaxSideStacks; ++i) {
    const size_t index = (first + i) % kMaxSideStacks;
    if (!image.side_stack_is_taken[index].exchange(true, std::memory_order_acquire)) return index;
  }
  return kMaxSideStacks;
}

void announce_side_stack(void* stack) {
  send(wire::Mapped{id_of(stack), kSideStackBytes, wire::MappingKind::profiler});
}

}  // namespace

void call_with_room(void (*function)(void*), void* argument) {
  if (local.stack.is_on_side_stack || find_room(id_of(__builtin_frame_address(0)))) return function(argument);
  const ScopedBlockSignals blocked;
  const size_t index = take_side_stack();
  if (index == kMaxSideStacks) return function(argument);
  char*& stack = side_stacks[index];
  const bool is_new = !stack;
  if (is_new)
    stack = static_cast<char*>(map_directly(nullptr, kSideStackBytes, MAP_PRIVATE | MAP_ANONYMOUS, -1));
  if (stack) {
    local.stack.is_on_side_stack = true;
    memtally_call_on_stack(argument, function, stack + kSideStackBytes);
    if (is_new) memtally_call_on_stack(stack, announce_side_stack, stack + kSideStackBytes);
    local.stack.is_on_side_stack = false;
  } else {
    function(argument);
  }
  image.side_stack_is_taken[index].store(false, std::memory_order_release);
}

void note_other_stack(const void* base) {
  OwnStack& stack = local.stack;
  if (image.number.load(std::memory_order_relaxed) == 0) return;
  find_room(id_of(__builtin_frame_address(0)));
  // The thread's own stack no longer counts as having room from there up. That costs only time, in the few
  // frames that lie above it.
  if (id_of(base) - stack.roomy_from < stack.roomy_bytes) stack.roomy_bytes = id_of(base) - stack.roomy_from;
}

ScopedBlockSignals::ScopedBlockSignals() {
  const uint64_t all = UINT64_MAX;
  system_call(SYS_rt_sigprocmask, SIG_SETMASK, &all, &outer_mask_, sizeof all);
}

ScopedBlockSignals::~ScopedBlockSignals() {
  system_call(SYS_rt_sigprocmask, SIG_SETMASK, &outer_mask_, nullptr, sizeof outer_mask_);
}

}  // namespace memtally::probe
