#include "probe/runtime/emit.hpp"

#include <sys/mman.h>

#include <utility>

#include "probe/runtime/looks.hpp"
#include "probe/runtime/side_stack.hpp"
#include "probe/runtime/stacks.hpp"
#include "wire/annotations.hpp"
#include "wire/device_events.hpp"
#include "wire/heap_events.hpp"
#include "wire/process_events.hpp"
#include "wire/python_events.hpp"
#include "wire/torch_events.hpp"

namespace memtally::probe {

bool is_recording() { return this_thread() != nullptr; }

uint32_t image_number() { return is_recording() ? local.image_number : 0; }

void write_words(wire::Kind kind, wire::ThreadIndex thread, wire::StackHash stack, wire::Words words) {
  const auto produce = [&](auto put) {
    for (const uint64_t word : words) put(word);
  };
  if (!connection.ring.write_message(kind, thread, stack, words.size(), produce)) stop_recording();
}

namespace {

/// What an event adds to its stack's weight. One that asks for no memory makes a new stack heavy at once,
/// until the threshold rises.
template <class... Requests>
size_t weight_bytes(wire::Kind kind, wire::Words words) {
  size_t bytes = wire::kHeavyStackBytes;
  ((bytes = kind == Requests::kKind ? wire::decode<Requests>(words).bytes : bytes), ...);
  return bytes;
}

[[gnu::noinline]] void send_as(ThreadState& thread, wire::Kind kind, wire::Words words,
                               const unwind::Registers* innermost, bool backs_device) {
  if (words.empty() || words.size() > wire::kMaxMessageWords) {
    return send(wire::Notice{"An event was too long to record.", 1});
  }
  if (!innermost) return write_words(kind, thread.index, wire::kNoStack, words);
  const size_t bytes =
      weight_bytes<wire::Mapped, wire::Protected, wire::RemapEnd, wire::RequestFailed, wire::PoolCreated,
                   wire::BufferCreated, wire::BufferAdopted, wire::HeapAllocated, wire::DeviceAllocated,
                   wire::RuntimeDeviceEvent, wire::Waits, wire::ProcessCreated, wire::CacheAllocated>(kind,
                                                                                                      words);
  write_words(kind, thread.index, capture_stack(thread, *innermost, backs_device, bytes), words);
}

}  // namespace

void send_words(wire::Kind kind, wire::Words words, const unwind::Registers* innermost, bool backs_device) {
  if (ThreadState* thread = this_thread())
    with_stack_room([=] { send_as(*thread, kind, words, innermost, backs_device); });
}

[[gnu::noinline]] void send_words(wire::Kind kind, wire::Words words, bool with_stack) {
  const unwind::Registers innermost = unwind::caller();
  send_words(kind, words, with_stack ? &innermost : nullptr);
  // The walk reads this frame's return address, so the call above must not be a jump.
  asm volatile("");
}

[[gnu::noinline]] void send_words_and_pin(wire::Kind kind, wire::Words words, const void* local_variable) {
  const unwind::Registers innermost = unwind::caller();
  if (ThreadState* thread = this_thread()) {
    with_stack_room([&] {
      write_words(kind, thread->index, pin_stack(*thread, innermost, id_of(local_variable)), words);
    });
  }
}

// A state that the thread takes up later begins with nothing pinned.
void unpin_stack() {
  if (is_attached()) local.state->pinned.native.from = 0;
}

void* map_own_memory(size_t bytes) {
  void* memory = map_directly(nullptr, bytes, MAP_PRIVATE | MAP_ANONYMOUS, -1);
  if (memory) send(wire::Mapped{reinterpret_cast<uintptr_t>(memory), bytes, wire::MappingKind::profiler});
  return memory;
}

ScopedIgnoreAllocations::ScopedIgnoreAllocations() : outer_(std::exchange(local.ignores_allocations, true)) {}
ScopedIgnoreAllocations::~ScopedIgnoreAllocations() { local.ignores_allocations = outer_; }

DeviceCall::DeviceCall(size_t least_bytes) : outer_(std::exchange(local.backing_bytes, least_bytes)) {}
DeviceCall::~DeviceCall() { local.backing_bytes = outer_; }

}  // namespace memtally::probe

/// The library's way in: see wire::SendFunction.
MEMTALLY_HOOK void memtally_probe_send_v1(uint32_t kind, const uint64_t* words, size_t count,
                                          const void* innermost) {
  using namespace memtally;
  unwind::Registers start = unwind::caller();
  if (!probe::is_recording()) return;
  if (innermost) probe::with_stack_room([&] { start = unwind::skip_to(start, probe::id_of(innermost)); });
  probe::send_words(static_cast<wire::Kind>(kind), {words, count}, innermost ? &start : nullptr);
  if (kind == wire::LookRequested::kKind) probe::with_stack_room([] { probe::wait_for_collector(); });
}
