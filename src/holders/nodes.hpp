// The pieces of memory that can be held: heap blocks, mappings and the slots of Python's allocator.
//
// A process may have hundreds of millions, so a small one takes 13 bytes here, or 9 if it has no stack.
#pragma once

#include <optional>
#include <vector>

#include "base/ids.hpp"
#include "holders/page_map.hpp"

namespace memtally::holders {

using NodeId = uint32_t;

struct Node {
  enum Flag : uint8_t {
    kBuffer = 1,  ///< The data of a tensor or an array of numbers, which holds no pointers.
    kMapping = 2,
    kSlot = 4,       ///< It is Python's, and has no stack.
    kInherited = 8,  ///< It lies in memory from before a fork, which this process does not count as its own.
  };

  uint64_t begin = 0;
  uint64_t bytes = 0;
  base::StackId stack{};
  uint8_t flags = 0;

  uint64_t end() const { return begin + bytes; }
  uint64_t counted_bytes() const { return flags & kInherited ? 0 : bytes; }
};

class Nodes {
 public:
  /// The small ones that begin in one page must be added together, in order of address.
  void add(const Node& node);
  /// Call after the last `add`.
  void finish();

  NodeId size() const { return static_cast<NodeId>(places_.size() + large_.size()); }
  Node operator[](NodeId id) const {
    if (id >= places_.size()) return large_[id - places_.size()];
    return {places_[id] >> kSizeBits, places_[id] % kSmallBelow,
            id < stacks_.size() ? stacks_[id] : base::StackId{}, flags_[id]};
  }
  /// The one that contains `address`, or that is empty and begins there.
  std::optional<NodeId> find(uint64_t address) const;

  /// Makes room, so that growing does not need twice the memory.
  void reserve(size_t count);

 private:
  static constexpr unsigned kSizeBits = 16;
  static constexpr uint64_t kSmallBelow = uint64_t{1} << kSizeBits;

  struct Page {
    NodeId first;
    uint32_t count;
    NodeId reaching_in;  ///< One that begins in an earlier page, plus one.
  };

  std::vector<uint64_t> places_;       ///< The address and the size.
  std::vector<base::StackId> stacks_;  ///< Without those of the last nodes that have none.
  std::vector<uint8_t> flags_;
  PageMap<Page> pages_;
  std::vector<Node> large_;  ///< In order of address.
};

}  // namespace memtally::holders
