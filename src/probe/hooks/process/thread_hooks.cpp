// The calls by which a program makes a new stack: for a thread, a fiber or its signal handlers.
#include "probe/runtime/emit.hpp"
#include "probe/runtime/next.hpp"
#include "probe/runtime/side_stack.hpp"
#include "wire/process_events.hpp"

namespace memtally::probe {
namespace {

void note_stack(const pthread_attr_t& attributes) {
  void* given = nullptr;
  size_t bytes = 0;
  size_t guard_bytes = 0;
  pthread_attr_getstack(&attributes, &given, &bytes);
  // glibc keeps the end of a stack that the program has given, and null otherwise.
  const bool is_given = reinterpret_cast<uintptr_t>(given) + bytes != 0;
  pthread_attr_getguardsize(&attributes, &guard_bytes);
  pthread_attr_getstacksize(&attributes, &bytes);
  if (is_given || guard_bytes == 0) unwind::Shortcuts::expect_unguarded_stack(bytes);
}

/// Null if too many threads are starting at once.
ThreadStart* reserve_start(void* (*function)(void*), void* argument) {
  for (ThreadStart& start : image.thread_starts) {
    void* (*vacant)(void*) = nullptr;
    if (!start.function.compare_exchange_strong(vacant, function)) continue;
    start.argument = argument;
    return &start;
  }
  return nullptr;
}

/// This needs no ThreadState, so a thread that never allocates never gets one.
[[gnu::noinline]] void announce_own_stack(uint64_t token) {
  if (image.number.load(std::memory_order_acquire) == 0) return;
  wire::with_encoded(wire::ThreadStack{pthread_self(), token}, [](wire::Words words) {
    write_words(wire::ThreadStack::kKind, {}, wire::kNoStack, words);
  });
}

/// Ends in a jump, and so leaves no frame.
void* start_thread(void* data) {
  ThreadStart& start = *static_cast<ThreadStart*>(data);
  void* const argument = start.argument;
  announce_own_stack(id_of(&start));
  return start.function.exchange(nullptr)(argument);
}

}  // namespace

/// The new thread says where its stack is. Its creator cannot: `*thread` may be freed before this call
/// returns.
MEMTALLY_HOOK int pthread_create(pthread_t* thread, const pthread_attr_t* attributes,
                                 void* (*function)(void*), void* argument) noexcept {
  const auto create = next().pthread_create;
  if (attributes) note_stack(*attributes);
  ThreadStart* start = is_recording() ? reserve_start(function, argument) : nullptr;
  if (!start) return create(thread, attributes, function, argument);
  send_with_stack(wire::ThreadCreated{id_of(start)});
  const int error = create(thread, attributes, start_thread, start);
  if (error != 0) start->function.store(nullptr);
  return error;
}

MEMTALLY_HOOK int sigaltstack(const stack_t* stack, stack_t* old_stack) noexcept {
  const int result = next().sigaltstack(stack, old_stack);
  if (result == 0 && stack) note_other_stack(stack->ss_sp);
  return result;
}

MEMTALLY_HOOK int memtally_swapcontext(ucontext_t* from, const ucontext_t* to) asm("swapcontext");
int memtally_swapcontext(ucontext_t* from, const ucontext_t* to) {
  note_other_stack(to->uc_stack.ss_sp);
  return next().swapcontext(from, to);
}

}  // namespace memtally::probe
