#include "collect/rss/resident_gauges.hpp"

namespace memtally::collect {

// A block counts from the second time that it is seen, so a temporary that is caught half full does not.
void ResidentGauges::measure_filling(const Residency& residency) {
  constexpr uint64_t kMinBytes = 16 << 20;
  const auto earlier = std::exchange(filling_, {});
  BytesByStack resident;
  const auto add = [&](uint64_t address, uint64_t bytes, Row row, uint64_t identity) {
    if (bytes < kMinBytes) return;
    const uint64_t touched = residency.resident_bytes(address, address + bytes);
    const bool is_known = earlier.contains({address, identity});
    if (is_known) resident[known_.stats.stack_of(row)] += touched;
    if (is_known || touched < bytes) filling_.emplace(address, identity);
  };
  known_.heap.for_each_loose_block(
      [&](const Block& block) { add(block.address, block.bytes, block.row, block.allocated_ms); });
  known_.mappings.for_each([&](const MappingTracker::Range& range) {
    if (range.is_counted()) add(range.begin, range.bytes(), range.row, range.allocation_number);
  });
  gauges_.set_all(capture::SeriesKind::filling, resident);
}

void ResidentGauges::measure(const Residency& residency) {
  measure_filling(residency);
  BytesByStack stacks;
  for (const auto& [range, creator] : find_thread_stacks(residency.mappings(), known_.threads))
    stacks[creator] += residency.resident_bytes(range.begin, range.end);
  gauges_.set_all(capture::SeriesKind::thread_stacks, stacks);
}

}  // namespace memtally::collect
