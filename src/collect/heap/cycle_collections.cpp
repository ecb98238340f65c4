#include "collect/heap/cycle_collections.hpp"

namespace memtally::collect {

void CycleCollections::end() {
  constexpr uint64_t kMinBytes = 1 << 20;
  constexpr size_t kMaxCounted = 1000;
  uint64_t bytes = 0;
  for (const auto& entry : freed_) bytes += entry.second;
  // The probe notices the end only at the next free of a Python object. If the total has not fallen, most of
  // these were the temporaries of some native call that came in between.
  const uint64_t fall = live_before_ - std::min(live_before_, stats_.live_bytes()) + object_bytes_;
  if (bytes >= kMinBytes && fall >= bytes / 2) {
    if (bytes > largest_bytes_) {
      largest_bytes_ = bytes;
      largest_.clear();
      for (const auto& [row, freed] : freed_) {
        if (freed >= bytes / 1000) largest_.push_back({stats_.stack_of(row), freed});
      }
      std::erase_if(large_sizes_, [&](uint64_t size) { return size < bytes / 2; });
    }
    if (bytes >= largest_bytes_ / 2 && large_sizes_.size() < kMaxCounted) large_sizes_.push_back(bytes);
  }
  freed_.clear();
}

void CycleCollections::fill(capture::Process& process) const {
  process.collected = largest_;
  process.large_collections = large_sizes_.size();
}

}  // namespace memtally::collect
