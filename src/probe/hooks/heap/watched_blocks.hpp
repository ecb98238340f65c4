// The few blocks whose release needs a closer look: sampled ones, large ones, and the loader's link_maps.
//
// Every free asks `may_contain`, which reads one byte. Asking about a block that is not here writes nothing.
#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <optional>

namespace memtally::probe {

class WatchedBlocks {
 public:
  struct Note {
    uint8_t size_bits : 7;  ///< The block has fewer than 2^size_bits bytes.
    bool is_module : 1;
  };

  [[gnu::always_inline]] bool may_contain(const void* block) const {
    return counts_[count_index(block)].load(std::memory_order_relaxed) != 0;
  }

  void add(const void* block, Note note) {
    const uint64_t value = key_of(block) | std::bit_cast<uint8_t>(note);
    for (auto& entry : bucket_of(block)) {
      uint64_t vacant = 0;
      // Reading first would take two faults for a new page, and the second interrupts the other threads.
      if (entry.compare_exchange_strong(vacant, value)) return change_count(block, 1);
    }
    counts_[count_index(block)].store(kOverflowed);
  }

  /// Nothing if it certainly was not here.
  std::optional<Note> remove(const void* block) {
    std::optional<Note> found;
    // A block that was sampled and is a link_map too is here twice.
    for (auto& entry : bucket_of(block)) {
      const uint64_t value = entry.load(std::memory_order_relaxed);
      if ((value & ~uint64_t{0xff}) != key_of(block)) continue;
      entry.store(0, std::memory_order_relaxed);
      change_count(block, -1);
      if (!found || !found->is_module) found = std::bit_cast<Note>(static_cast<uint8_t>(value));
    }
    if (!found && counts_[count_index(block)].load() == kOverflowed) return Note{.is_module = true};
    return found;
  }

 private:
  /// The count after a block found its bucket full. From then on, all blocks that share it count as watched.
  static constexpr uint8_t kOverflowed = 255;
  static constexpr unsigned kSharedBits = 7;
  static constexpr unsigned kCountBits = 18;
  static constexpr unsigned kBucketBits = 13;
  using Bucket = std::array<std::atomic<uint64_t>, 32>;

  static uint64_t key_of(const void* block) { return reinterpret_cast<uintptr_t>(block) << 8; }

  /// Neighbouring blocks share a count or have neighbouring ones, so the counts take little of the cache from
  /// the heap.
  static size_t count_index(const void* block) {
    const auto address = reinterpret_cast<uintptr_t>(block);
    return (address >> kSharedBits ^ address >> (kSharedBits + kCountBits)) % (1U << kCountBits);
  }

  Bucket& bucket_of(const void* block) {
    return buckets_[key_of(block) * 0x9e3779b97f4a7c15 >> (64 - kBucketBits)];
  }

  void change_count(const void* block, int change) {
    auto& count = counts_[count_index(block)];
    uint8_t old = count.load();
    while (old != kOverflowed && !count.compare_exchange_weak(old, old + change)) continue;
  }

  std::array<std::atomic<uint8_t>, 1U << kCountBits> counts_{};
  std::array<Bucket, 1U << kBucketBits> buckets_{};
};

extern constinit WatchedBlocks watched_blocks [[gnu::visibility("hidden")]];

}  // namespace memtally::probe
