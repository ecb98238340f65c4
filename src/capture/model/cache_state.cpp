#include "capture/model/cache_state.hpp"

#include <algorithm>
#include <tuple>

namespace memtally::capture {
namespace {

uint64_t excess(uint64_t whole, uint64_t part) { return whole - std::min(whole, part); }
uint64_t end_of(const CacheEvent& event) { return event.address + event.bytes; }

bool continues(const CacheEvent& first, const CacheEvent& second) {
  const auto kind = [](const CacheEvent& each) {
    return std::tie(each.action, each.stream, each.graph_pool, each.user_pool);
  };
  return first.action == CacheEvent::Action::segment_map && kind(first) == kind(second) &&
         end_of(first) == second.address;
}

}  // namespace

void CacheState::apply(const CacheEvent& event) {
  using Action = CacheEvent::Action;
  if (end_of(event) < event.address) return;
  switch (event.action) {
    case Action::alloc:
      return add_block(event);
    case Action::free:
    case Action::free_later:
    case Action::wait_ended:
      return free_block(event.address, event.action == Action::free_later);
    case Action::segment_alloc:
    case Action::segment_map:
      return add_segment(event);
    case Action::segment_free:
    case Action::segment_unmap:
      return remove_segments(event.address, end_of(event));
    case Action::out_of_memory:
      return;
  }
}

void CacheState::add_block(const CacheEvent& event) {
  free_block(event.address, false);
  Block block{event};
  block.alloc.requested_bytes = std::min(event.requested_bytes, event.bytes);
  if (const auto after = segments_.upper_bound(event.address); after != segments_.begin())
    block.is_private = std::prev(after)->second.is_private();
  used_.tensors += block.alloc.requested_bytes;
  used_.rounding += event.bytes - block.alloc.requested_bytes;
  if (block.is_private) private_block_bytes_ += event.bytes;
  blocks_.emplace(event.address, std::move(block));
}

void CacheState::free_block(uint64_t address, bool waits) {
  const auto found = blocks_.find(address);
  if (found == blocks_.end()) return;
  Block& block = found->second;
  if (block.is_waiting) {
    used_.waiting -= block.alloc.bytes;
  } else {
    used_.tensors -= block.alloc.requested_bytes;
    used_.rounding -= block.alloc.bytes - block.alloc.requested_bytes;
  }
  block.is_waiting = waits;
  if (waits) {
    used_.waiting += block.alloc.bytes;
    return;
  }
  if (block.is_private) private_block_bytes_ -= block.alloc.bytes;
  blocks_.erase(found);
}

void CacheState::add_segment(CacheEvent segment) {
  if (segment.bytes == 0) return;
  remove_segments(segment.address, end_of(segment));
  segment_bytes_ += segment.bytes;
  if (segment.is_private()) private_segment_bytes_ += segment.bytes;
  auto after = segments_.lower_bound(segment.address);
  if (after != segments_.end() && continues(segment, after->second)) {
    segment.bytes += after->second.bytes;
    after = segments_.erase(after);
  }
  if (after != segments_.begin() && continues(std::prev(after)->second, segment)) {
    std::prev(after)->second.bytes += segment.bytes;
  } else {
    segments_.emplace(segment.address, segment);
  }
}

void CacheState::remove_segments(uint64_t begin, uint64_t end) {
  auto next = segments_.upper_bound(begin);
  if (next != segments_.begin() && end_of(std::prev(next)->second) > begin) --next;
  while (begin < end && next != segments_.end() && next->first < end) {
    const CacheEvent cut = segments_.extract(next++).mapped();
    const uint64_t bytes = std::min(end, end_of(cut)) - std::max(begin, cut.address);
    segment_bytes_ -= bytes;
    if (cut.is_private()) private_segment_bytes_ -= bytes;
    for (const auto& [first, last] : {std::pair(cut.address, begin), std::pair(end, end_of(cut))}) {
      if (first >= last) continue;
      CacheEvent& rest = segments_[first] = cut;
      rest.address = first;
      rest.bytes = last - first;
    }
  }
}

GpuParts CacheState::parts(uint64_t reserved_bytes) const {
  GpuParts parts = used_;
  parts.private_cache = excess(private_segment_bytes_, private_block_bytes_);
  parts.cache = excess(reserved_bytes, parts.reserved());
  return parts;
}

uint64_t CacheState::largest_free_block() const {
  uint64_t largest = 0;
  for (const auto& [address, segment] : segments_) {
    if (segment.is_private()) continue;
    uint64_t free_from = address;
    for (auto block = blocks_.lower_bound(address); block != blocks_.end() && block->first < end_of(segment);
         ++block) {
      largest = std::max(largest, excess(block->first, free_from));
      free_from = end_of(block->second.alloc);
    }
    largest = std::max(largest, excess(end_of(segment), free_from));
  }
  return largest;
}

std::vector<CacheEvent> CacheState::as_events() const {
  std::vector<CacheEvent> events;
  events.reserve(segments_.size() + blocks_.size());
  for (const auto& [address, segment] : segments_) events.push_back(segment);
  for (const auto& [address, block] : blocks_) {
    events.push_back(block.alloc);
    if (block.is_waiting) events.push_back({CacheEvent::Action::free_later, address});
  }
  return events;
}

}  // namespace memtally::capture
