// Named heaps: the blocks that an allocator inside the program hands out. The host heap's own records are in
// ring.hpp, since they are far more frequent.
#pragma once

#include "wire/message.hpp"

namespace memtally::wire {

/// Chosen by the source, and unique among the heaps of its process.
enum class HeapId : uint64_t {};

/// Sent before the heap's first block, and again in a forked child. A repeat is ignored.
struct HeapRegistered {
  static constexpr Kind kKind = kind_in(Family::heap, 0);
  HeapId heap{};
  std::string_view name;
  std::string_view device;  ///< Such as "cuda:0". Empty for the host.
  /// The name of the heap that it is carved from. Empty for that of the host or of `device`.
  std::string_view parent;
  /// Not 0 if the heap's blocks are recorded in the host's heap too. It is an address in the allocator's
  /// module, whose arenas are then counted no more.
  uint64_t replaces_arenas_of = 0;
  void fields(auto& visit) { visit(heap, name, device, parent, replaces_arenas_of); }
};

/// Sent with a stack, after the allocator has returned.
struct HeapAllocated {
  static constexpr Kind kKind = kind_in(Family::heap, 1);
  HeapId heap{};
  uint64_t address = 0;  ///< Or any other number that is unique among the heap's live blocks.
  uint64_t bytes = 0;
  void fields(auto& visit) { visit(heap, address, bytes); }
};

/// Sent before the allocator is called. An unknown address is ignored: a forked child frees what it
/// inherited.
struct HeapFreed {
  static constexpr Kind kKind = kind_in(Family::heap, 2);
  HeapId heap{};
  uint64_t address = 0;
  void fields(auto& visit) { visit(heap, address); }
};

/// Sent with a stack.
struct HeapRequestFailed {
  static constexpr Kind kKind = kind_in(Family::heap, 3);
  HeapId heap{};
  uint64_t bytes = 0;
  void fields(auto& visit) { visit(heap, bytes); }
};

}  // namespace memtally::wire
