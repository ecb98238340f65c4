// The ids of frames and stacks: one type per table, so that they cannot be mixed up.
#pragma once

#include <cstddef>
#include <cstdint>

namespace memtally::base {

/// An index into whichever table of frames goes with the tree.
enum class FrameId : uint32_t {};

/// A node of a FrameTree, and so the stack that ends in it.
enum class StackId : uint32_t { empty = 0 };

struct StackNode {
  StackId parent{};
  FrameId frame{};
};

constexpr size_t index_of(FrameId id) { return static_cast<size_t>(id); }
constexpr size_t index_of(StackId id) { return static_cast<size_t>(id); }

}  // namespace memtally::base
