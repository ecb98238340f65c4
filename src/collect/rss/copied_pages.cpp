#include "collect/rss/copied_pages.hpp"

#include "collect/rss/residency.hpp"

namespace memtally::collect {

std::vector<capture::StackValue> copied_bytes(const ProcFiles& child, std::span<const AddressRange> inherited,
                                              uint64_t fork_ns, const KnownMemory& parent) {
  const Residency copied = Residency::read_exclusive(child, inherited);
  absl::flat_hash_map<Row, uint64_t> by_row;
  // A block from after the fork only has the address of something that the child inherited. The time at which
  // a block was allocated is read from the ring, a little late.
  const uint64_t latest_ms = fork_ns / 1'000'000 + 20;
  const auto add = [&](const Block& block, uint64_t counted_bytes) {
    const uint64_t bytes = copied.resident_bytes(block.address, block.address + block.bytes);
    if (bytes != 0 && block.allocated_ms <= latest_ms)
      by_row[block.row] += counted_bytes / block.bytes * bytes;
  };
  const auto add_block = [&](const Block& block) { add(block, parent.heap.amount_of(block.bytes).bytes); };
  parent.heap.for_each_loose_block(add_block);
  parent.heap.for_each_chunk([&](const Chunk& chunk) {
    if (copied.resident_bytes(chunk.base(), chunk.base() + Chunk::kBytes) != 0) chunk.for_each(add_block);
  });
  parent.objects.for_each([&](uint64_t address, const PythonObjects::Sample& sample) {
    add({address, 1, sample.row, sample.allocated_ms}, sample.amount.bytes);
  });
  parent.mappings.for_each([&](const MappingTracker::Range& range) {
    if (range.is_counted()) add({range.begin, range.bytes(), range.row}, range.bytes());
  });

  constexpr size_t kMaxStacks = 32;
  std::vector<capture::StackValue> largest;
  for (const auto& [row, bytes] : by_row) largest.push_back({parent.stats.stack_of(row), bytes});
  std::ranges::sort(largest, std::greater{}, &capture::StackValue::value);
  largest.resize(std::min(largest.size(), kMaxStacks));
  return largest;
}

}  // namespace memtally::collect
