#include "holders/nodes.hpp"

#include <algorithm>
#include <stdexcept>

namespace memtally::holders {

void Nodes::reserve(size_t count) {
  places_.reserve(count);
  stacks_.reserve(count);
  flags_.reserve(count);
}

void Nodes::add(const Node& node) {
  if (node.begin == 0 || node.begin >= kAddressEnd || node.bytes >= kAddressEnd - node.begin) return;
  if (size() == UINT32_MAX - 1) throw std::length_error("it has too many blocks");
  if (node.bytes >= kSmallBelow) return large_.push_back(node);
  const auto id = static_cast<NodeId>(places_.size());
  places_.push_back(node.begin << kSizeBits | node.bytes);
  if (node.stack != base::StackId::empty) {
    stacks_.resize(id);
    stacks_.push_back(node.stack);
  }
  flags_.push_back(node.flags);

  Page& page = pages_.at(node.begin);
  if (page.first + page.count != id) page.count = 0;
  if (page.count++ == 0) page.first = id;
  for (uint64_t next = (node.begin | (kPageBytes - 1)) + 1; next < node.end(); next += kPageBytes)
    pages_.at(next).reaching_in = id + 1;
}

void Nodes::finish() { std::ranges::sort(large_, {}, &Node::begin); }

std::optional<NodeId> Nodes::find(uint64_t address) const {
  if (address >= kAddressEnd) return {};
  const auto contains = [&](NodeId id) {
    return address - (places_[id] >> kSizeBits) < std::max<uint64_t>(1, places_[id] % kSmallBelow);
  };
  const Page page = pages_.get(address);
  if (page.count != 0) {
    // The blocks of a page are mostly of one size, so this guess is seldom far off.
    NodeId id = page.first + address % kPageBytes * page.count / kPageBytes;
    while (id + 1 < page.first + page.count && places_[id + 1] >> kSizeBits <= address) ++id;
    while (id > page.first && places_[id] >> kSizeBits > address) --id;
    if (contains(id)) return id;
  }
  if (page.reaching_in != 0 && contains(page.reaching_in - 1)) return page.reaching_in - 1;

  if (large_.empty() || address < large_.front().begin || address >= large_.back().end()) return {};
  const auto large = std::ranges::upper_bound(large_, address, {}, &Node::begin) - 1;
  if (address >= large->end()) return {};
  return static_cast<NodeId>(places_.size() + (large - large_.begin()));
}

}  // namespace memtally::holders
