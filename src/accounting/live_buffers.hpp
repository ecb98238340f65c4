// Which buffers and pools are alive, and which buffers were alive at the peak. The library's buffer log and
// the collector both keep one.
//
// The host and each device have a total and a peak of their own. Nothing is copied at a peak: a buffer was
// alive at the latest one if it is older than that, so only those that have gone since need to be put aside.
// Not thread-safe.
#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/node_hash_map.h>

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/peak_tracker.hpp"

namespace memtally::accounting {

/// `Buffer::counted_bytes()` is what a buffer adds to its memory's total, 0 for a view. It must not change.
/// `PoolData` is what the user of this class keeps about a pool.
template <class Key, class Buffer, class PoolData>
class LiveBuffers {
 public:
  struct Pool {
    PoolData data;
    std::string device;
    base::PeakTracker used;
    absl::btree_map<uint64_t, Key> buffers;  ///< By the order of their creation.
  };

  void create_pool(const Key& key, std::string_view device, PoolData data) {
    pools_.try_emplace(key, Pool{std::move(data), std::string(device)});
  }

  /// Null unless `key` is a live pool.
  Pool* find_pool(const Key& key) {
    const auto entry = pools_.find(key);
    return entry == pools_.end() ? nullptr : &entry->second;
  }

  /// Ends a live pool. `destroy_buffer(key)` must destroy each buffer that is left in it. The newest come
  /// first, so that views go before what they lie over.
  void destroy_pool(const Key& key, auto&& destroy_buffer) {
    for (const auto& buffers = pools_.at(key).buffers; !buffers.empty();)
      destroy_buffer(Key(buffers.rbegin()->second));
    pools_.erase(key);
  }

  /// The device of a buffer that names none: its pool's, else that of the buffer that it is a view of.
  std::string_view inherited_device(const Pool* pool, const Key& viewed) const {
    if (pool) return pool->device;
    const auto entry = alive_.find(viewed);
    return entry == alive_.end() ? std::string_view() : entry->second.memory->first;
  }

  /// Returns the stored buffer, which stays in place while it is alive. If `key` is alive already, returns
  /// null and changes nothing.
  Buffer* create(const Key& key, std::string_view device, Pool* pool, Buffer&& buffer) {
    const auto [entry, added] = alive_.try_emplace(key, std::move(buffer));
    if (!added) return nullptr;
    auto named = memories_.find(device);
    if (named == memories_.end()) named = memories_.emplace(device, Memory{}).first;
    Held& held = entry->second;
    Memory& memory = named->second;
    held.memory = &*named;
    held.peaks_before = memory.total.peak_number();
    if (memory.total.add(held.buffer.counted_bytes()) || memory.at_peak) {
      memory.total.renew_peak();
      memory.at_peak = true;
      memory.gone_since_peak.clear();
    }
    if (pool) {
      held.pool = pool;
      pool->buffers.emplace(held.number = ++pooled_count_, key);
      pool->used.add(held.buffer.counted_bytes());
    }
    return &held.buffer;
  }

  /// Null unless `key` is alive.
  const Buffer* find(const Key& key) const {
    const auto entry = alive_.find(key);
    return entry == alive_.end() ? nullptr : &entry->second.buffer;
  }
  Buffer* find(const Key& key) { return const_cast<Buffer*>(std::as_const(*this).find(key)); }

  /// Returns false, and changes nothing, unless `key` is alive.
  bool destroy(const Key& key) {
    const auto entry = alive_.find(key);
    if (entry == alive_.end()) return false;
    Held& held = entry->second;
    if (held.pool) {
      held.pool->buffers.erase(held.number);
      held.pool->used.subtract(held.buffer.counted_bytes());
    }
    Memory& memory = held.memory->second;
    memory.total.subtract(held.buffer.counted_bytes());
    memory.at_peak = memory.at_peak && held.buffer.counted_bytes() == 0;
    if (held.was_at_peak()) memory.gone_since_peak.push_back(std::move(held.buffer));
    alive_.erase(entry);
    return true;
  }

  /// Calls `visit(buffer, device, is_alive, was_at_peak)` for each buffer that is either, in no order.
  void for_each(auto&& visit) const {
    for (const auto& [key, held] : alive_) visit(held.buffer, held.memory->first, true, held.was_at_peak());
    for (const auto& [device, memory] : memories_) {
      for (const Buffer& buffer : memory.gone_since_peak) visit(buffer, device, false, true);
    }
  }

  size_t alive_count() const { return alive_.size(); }
  const std::map<Key, Pool>& pools() const { return pools_; }
  /// The host's name is empty.
  uint64_t peak_bytes(std::string_view device) const {
    const auto memory = memories_.find(device);
    return memory == memories_.end() ? 0 : memory->second.total.peak_bytes();
  }

 private:
  /// The host's memory or a device's.
  struct Memory {
    base::PeakTracker total;
    bool at_peak = true;  ///< The total has not fallen since, so a view made now belongs to the peak.
    std::vector<Buffer> gone_since_peak;
  };
  using Memories = std::map<std::string, Memory, std::less<>>;

  struct Held {
    explicit Held(Buffer&& moved) : buffer(std::move(moved)) {}
    bool was_at_peak() const { return peaks_before < memory->second.total.peak_number(); }

    Buffer buffer;
    typename Memories::value_type* memory = nullptr;
    uint64_t peaks_before = 0;
    Pool* pool = nullptr;
    uint64_t number = 0;  ///< Its key in the pool's `buffers`.
  };

  absl::node_hash_map<Key, Held> alive_;
  Memories memories_;
  std::map<Key, Pool> pools_;
  uint64_t pooled_count_ = 0;
};

}  // namespace memtally::accounting
