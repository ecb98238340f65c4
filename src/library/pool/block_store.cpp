#include "library/pool/block_store.hpp"

namespace memtally::pool {

DeviceBlock BlockStore::obtain(uint64_t bytes) {
  using Kind = DeviceEvent::Kind;

  // 1. The block of this size that was parked last.
  const Stopwatch reusing = stopwatch();
  const auto [same, larger] = cache_.equal_range(bytes);
  if (same != larger) {
    const DeviceBlock block = cache_.extract(std::prev(larger)).mapped();
    reusing.record({.kind = Kind::reuse, .bytes = bytes});
    return block;
  }

  // 2. A new one.
  if (const DeviceBlock block = attempt_if_fits(bytes); block != DeviceBlock::none) return block;

  // 3. A new one in place of a larger one, whose surplus would otherwise be held and counted by nobody.
  if (larger != cache_.end()) {
    stopwatch().record({.kind = Kind::replace});
    free(larger->second, larger->first);
    cache_.erase(larger);
    if (const DeviceBlock block = attempt(bytes); block != DeviceBlock::none) return block;
  }

  // 4. A new one in place of the whole cache.
  if (cache_.empty()) return DeviceBlock::none;
  const Stopwatch clearing = stopwatch();
  clear_cache();
  clearing.record({.kind = Kind::forced_cache_clear});
  return attempt_if_fits(bytes);
}

DeviceBlock BlockStore::attempt(uint64_t bytes) {
  const Stopwatch watch = stopwatch();
  DeviceBlock block = DeviceBlock::none;
  const auto count = [&] {
    watch.record({.kind = block == DeviceBlock::none ? DeviceEvent::Kind::failed_allocation
                                                     : DeviceEvent::Kind::allocation,
                  .bytes = bytes,
                  .block = static_cast<uint64_t>(block)});
  };
  try {
    block = device_.allocate(bytes);
  } catch (...) {
    count();
    throw;
  }
  count();
  return block;
}

DeviceBlock BlockStore::attempt_if_fits(uint64_t bytes) {
  const bool fits =
      static_cast<double>(bytes) <= static_cast<double>(device_.free_bytes()) * options_.utilisation;
  return fits ? attempt(bytes) : DeviceBlock::none;
}

void BlockStore::zero(DeviceBlock block, uint64_t bytes) {
  if (block == DeviceBlock::none) return;
  const Stopwatch watch = stopwatch();
  device_.zero(block, bytes);
  watch.record({.kind = DeviceEvent::Kind::zero_fill, .bytes = bytes});
}

void BlockStore::recycle(DeviceBlock block, uint64_t bytes) {
  if (options_.eager_free || block == DeviceBlock::none)
    free(block, bytes);
  else
    cache_.emplace(bytes, block);
}

void BlockStore::free(DeviceBlock block, uint64_t bytes) {
  if (block == DeviceBlock::none) return;
  const Stopwatch watch = stopwatch();
  device_.free(block, bytes);
  watch.record({.kind = DeviceEvent::Kind::free, .bytes = bytes, .block = static_cast<uint64_t>(block)});
}

void BlockStore::clear_cache() {
  while (!cache_.empty()) {
    const auto entry = cache_.extract(cache_.begin());
    free(entry.mapped(), entry.key());
  }
}

BufferPoolState::Usage BlockStore::cached() const {
  BufferPoolState::Usage usage{cache_.size(), cache_.size()};
  for (const auto& [bytes, block] : cache_) usage.bytes += bytes;
  return usage;
}

}  // namespace memtally::pool
