// What PyTorch's tensors are for, and what its caching allocators do. A tensor is known by the address of its
// storage's data, and a module by that of its Python object.
#pragma once

#include "wire/annotations.hpp"

namespace memtally::wire {

/// A model is sent from its root downwards, each module followed by the marks of its own tensors.
struct ModuleSeen {
  static constexpr Kind kKind = kind_in(Family::torch, 0);
  uint64_t id = 0;
  uint64_t parent = 0;    ///< 0 for the outermost module that the thread is in.
  std::string_view name;  ///< In its parent.
  std::string_view type;
  void fields(auto& visit) { visit(id, parent, name, type); }
};

/// A fact about a tensor. The collector derives its role from all of them.
enum class Mark : uint8_t {
  parameter,      ///< Of the module `owner`, or with 0 of an optimizer.
  constant,       ///< What PyTorch calls a buffer of the module `owner`.
  gradient,       ///< Of the tensor `owner`.
  state,          ///< An optimizer keeps it for the tensor `owner`.
  plain_input,    ///< An argument of an outermost module, which needs no gradient.
  tracked_input,  ///< The same, but it needs a gradient, so it may be another model's result.
  saved,          ///< Autograd keeps it for the backward pass.
  packed,         ///< Autograd gave it to a hook, which may have kept it or not.
};

struct TensorMarked {
  static constexpr Kind kKind = kind_in(Family::torch, 1);
  uint64_t address = 0;
  Mark mark{};
  uint64_t owner = 0;
  void fields(auto& visit) { visit(address, mark, owner); }
};

/// Stands for a device's ordinal in the events of the cache of pinned host memory.
constexpr int32_t kPinnedCache = -1;

/// Sent with a stack.
struct CacheAllocated {
  static constexpr Kind kKind = kind_in(Family::torch, 2);
  int32_t device = 0;
  uint64_t address = 0;
  uint64_t bytes = 0;            ///< Of the block.
  uint64_t requested_bytes = 0;  ///< 0 if the allocator is not traced, and so reports no segments either.
  uint64_t stream = 0;
  uint64_t allocated_bytes = 0;  ///< PyTorch's own totals afterwards, or 0 if it gives none.
  uint64_t reserved_bytes = 0;
  Pass pass = Pass::none;
  uint64_t module = 0;
  uint64_t handle = 0;  ///< What the free of a pinned block has in place of its address.
  void fields(auto& visit) {
    visit(device, address, bytes, requested_bytes, stream, allocated_bytes, reserved_bytes, pass, module,
          handle);
  }
};

/// Stands for a device's ordinal in a free that does not say where its block is.
constexpr int32_t kAnyDevice = -2;

struct CacheFreed {
  static constexpr Kind kKind = kind_in(Family::torch, 3);
  int32_t device = 0;
  uint64_t address = 0;
  bool waits = false;  ///< Another stream may still use the block, so a CacheWaitEnded will follow.
  void fields(auto& visit) { visit(device, address, waits); }
};

struct CacheWaitEnded {
  static constexpr Kind kKind = kind_in(Family::torch, 4);
  int32_t device = 0;
  uint64_t address = 0;
  void fields(auto& visit) { visit(device, address); }
};

/// The cache took memory from the driver, or gave some back.
struct CacheSegment {
  static constexpr Kind kKind = kind_in(Family::torch, 5);
  int32_t device = 0;
  uint64_t address = 0;
  uint64_t bytes = 0;  ///< Not known when a pinned one is given back.
  bool is_added = false;
  bool is_expandable = false;
  uint64_t stream = 0;
  uint64_t graph_pool = 0;  ///< Both are 0 in the general pool.
  uint64_t user_pool = 0;
  bool knows_pool = false;
  void fields(auto& visit) {
    visit(device, address, bytes, is_added, is_expandable, stream, graph_pool, user_pool, knows_pool);
  }
};

/// Sent with a stack, just before PyTorch raises its OutOfMemoryError.
struct CacheExhausted {
  static constexpr Kind kKind = kind_in(Family::torch, 6);
  int32_t device = 0;
  uint64_t bytes = 0;
  bool knows_free_bytes = false;
  uint64_t free_bytes = 0;      ///< Of the whole device.
  bool may_be_retried = false;  ///< The allocator has got over it if its next event is a block of that size.
  void fields(auto& visit) { visit(device, bytes, knows_free_bytes, free_bytes, may_be_retried); }
};

/// Follows a Step, and comes before the marks of that optimizer's tensors.
struct OptimizerSeen {
  static constexpr Kind kKind = kind_in(Family::torch, 7);
  uint64_t id = 0;
  void fields(auto& visit) { visit(id); }
};

}  // namespace memtally::wire
