// Reports the blocks of an allocator inside the program as a heap with a name of its own.
#pragma once

#include <atomic>

#include "probe/runtime/emit.hpp"
#include "wire/heap_events.hpp"

namespace memtally::probe {

/// Define one as a `constinit` variable, since its address is the heap's id. It works on any thread, and does
/// nothing when the process is not being recorded.
class NamedHeap {
 public:
  /// The texts must outlive it. wire::HeapRegistered says what they mean.
  constexpr explicit NamedHeap(std::string_view name, std::string_view device = {},
                               std::string_view parent = {})
      : name_(name), device_(device), parent_(parent) {}

  /// Call after the allocator has returned.
  void record_alloc(const void* block, size_t bytes) {
    send_with_stack(wire::HeapAllocated{registered_id(), id_of(block), bytes});
  }
  /// Call before the allocator is called, since it may hand the block to another thread at once.
  void record_free(const void* block) { send(wire::HeapFreed{registered_id(), id_of(block)}); }
  void record_failure(size_t bytes) { send_with_stack(wire::HeapRequestFailed{registered_id(), bytes}); }

  /// For an allocator whose hooks record each block in the host's heap too. Call it before the allocator is
  /// called, with the address of any of its code.
  void replace_arenas_of(const void* code) {
    if (replaces_arenas_of_.load(std::memory_order_relaxed) == 0) replaces_arenas_of_.store(id_of(code));
    registered_id();
  }

 private:
  /// Registers the heap on first use, and again in a forked child. If two threads race, both register it.
  wire::HeapId registered_id() {
    const wire::HeapId id{id_of(this)};
    if (const uint32_t number = image_number(); registered_in_.load(std::memory_order_acquire) != number) {
      send(wire::HeapRegistered{id, name_, device_, parent_, replaces_arenas_of_.load()});
      registered_in_.store(number, std::memory_order_release);
    }
    return id;
  }

  std::string_view name_, device_, parent_;
  std::atomic<uint64_t> replaces_arenas_of_ = 0;
  std::atomic<uint32_t> registered_in_ = 0;  ///< An image_number().
};

}  // namespace memtally::probe
