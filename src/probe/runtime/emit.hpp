// What an adapter may ask of the probe. All of it works on any thread, keeps errno, and does nothing when the
// process is not being recorded.
#pragma once

#include <link.h>

#include <cstddef>
#include <cstdint>
#include <ctime>

#include "unwind/walker.hpp"
#include "wire/message.hpp"
#include "wire/ring.hpp"

/// Marks a function that the probe exports. Everything else is hidden.
#define MEMTALLY_HOOK extern "C" __attribute__((visibility("default")))

namespace memtally::probe {

bool is_recording();

/// Changes when the process forks, and is 0 while it is not being recorded. The collector starts afresh for
/// the child, so an adapter must then send again whatever the collector needs to know.
uint32_t image_number();

/// An address or a handle, as events carry it.
inline uint64_t id_of(const void* object) { return reinterpret_cast<uintptr_t>(object); }

inline uint64_t monotonic_ns() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return static_cast<uint64_t>(now.tv_sec) * 1'000'000'000 + now.tv_nsec;
}

/// Writes straight to the ring. The caller must know that the image is being recorded.
void write_words(wire::Kind kind, wire::ThreadIndex thread, wire::StackHash stack, wire::Words words);

void send_words(wire::Kind kind, wire::Words words, bool with_stack);
void send_words(wire::Kind kind, wire::Words words, const unwind::Registers* innermost,
                bool backs_device = false);

void send_words_and_pin(wire::Kind kind, wire::Words words, const void* local_variable);

template <class Event>
void send(const Event& event) {
  wire::with_encoded(event, [](wire::Words words) { send_words(Event::kKind, words, false); });
}

/// The probe's own frames are left out of the stack, wherever in it they are.
template <class Event>
void send_with_stack(const Event& event) {
  wire::with_encoded(event, [](wire::Words words) { send_words(Event::kKind, words, true); });
}

/// The same at the start of a call in which many stacks are captured. It makes those cheaper, since the
/// frames outside that of `local_variable` are not read again. The thread must call `unpin_stack` before that
/// variable's life ends.
template <class Event>
void send_and_pin_stack(const Event& event, const void* local_variable) {
  wire::with_encoded(event,
                     [=](wire::Words words) { send_words_and_pin(Event::kKind, words, local_variable); });
}
void unpin_stack();

/// The event with the stack from `innermost` outwards, or none if that is null.
template <class Event>
void send_from(const unwind::Registers* innermost, const Event& event, bool backs_device = false) {
  wire::with_encoded(event,
                     [&](wire::Words words) { send_words(Event::kKind, words, innermost, backs_device); });
}

/// Zeroed pages that count as the profiler's in the RSS breakdown, or null. They are never given back.
void* map_own_memory(size_t bytes);

/// While one exists, what this thread allocates is the profiler's doing and is not recorded. Frees are.
class ScopedIgnoreAllocations {
 public:
  ScopedIgnoreAllocations();
  ~ScopedIgnoreAllocations();
  ScopedIgnoreAllocations(const ScopedIgnoreAllocations&) = delete;
  ScopedIgnoreAllocations& operator=(const ScopedIgnoreAllocations&) = delete;

 private:
  bool outer_;
};

/// While one exists, this thread's host allocations of at least `least_bytes` are marked as backing a device
/// buffer.
class DeviceCall {
 public:
  explicit DeviceCall(size_t least_bytes);
  ~DeviceCall();
  DeviceCall(const DeviceCall&) = delete;
  DeviceCall& operator=(const DeviceCall&) = delete;

 private:
  size_t outer_;
};

}  // namespace memtally::probe
