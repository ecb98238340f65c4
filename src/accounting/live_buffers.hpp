// Which buffers are alive, and which were alive at the peak: the books under the library's buffer log and
// under the collector's.
//
// The host and each device have a total and a peak of their own. Every call but for_each takes amortised
// constant time, and nothing is copied at a peak: a buffer was alive at the latest one if it is older than
// that, so only those that have gone since need to be put aside. Not thread-safe.
#pragma once

#include <absl/container/node_hash_map.h>

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace memtally::accounting {

/// `Buffer::counted_bytes()` is what a buffer adds to its memory's total, 0 for a view. It must not change.
template <class Key, class Buffer>
class LiveBuffers {
 public:
  /// The host's memory or a device's.
  struct Memory {
    uint64_t live_bytes = 0;
    uint64_t peak_bytes = 0;
    uint64_t peak_number = 0;
    bool at_peak = true;  ///< The total has not fallen since, so a view made now belongs to the peak.
    std::vector<Buffer> gone_since_peak;
  };
  using Memories = std::map<std::string, Memory, std::less<>>;

  /// Returns the stored buffer, which stays in place while it is alive. If `key` is alive already, returns
  /// null and changes nothing.
  Buffer* create(const Key& key, std::string_view device, Buffer&& buffer) {
    const auto [entry, added] = alive_.try_emplace(key, std::move(buffer));
    if (!added) return nullptr;
    auto named = memories_.find(device);
    if (named == memories_.end()) named = memories_.emplace(device, Memory{}).first;
    Held& held = entry->second;
    Memory& memory = named->second;
    held.memory = &*named;
    held.peaks_before = memory.peak_number;
    memory.live_bytes += held.buffer.counted_bytes();
    if (memory.at_peak || memory.live_bytes > memory.peak_bytes) {
      memory.peak_bytes = memory.live_bytes;
      ++memory.peak_number;
      memory.at_peak = true;
      memory.gone_since_peak.clear();
    }
    return &held.buffer;
  }

  /// Null unless `key` is alive.
  const Buffer* find(const Key& key) const {
    const auto entry = alive_.find(key);
    return entry == alive_.end() ? nullptr : &entry->second.buffer;
  }
  Buffer* find(const Key& key) { return const_cast<Buffer*>(std::as_const(*this).find(key)); }

  /// Empty for the host, and if `key` is not alive.
  std::string_view device_of(const Key& key) const {
    const auto entry = alive_.find(key);
    return entry == alive_.end() ? std::string_view() : entry->second.memory->first;
  }

  /// Shows the buffer to `last_look`, then ends it. Returns false, and does neither, unless `key` is alive.
  bool destroy(const Key& key, auto&& last_look) {
    const auto entry = alive_.find(key);
    if (entry == alive_.end()) return false;
    Held& held = entry->second;
    last_look(std::as_const(held.buffer));
    Memory& memory = held.memory->second;
    memory.live_bytes -= held.buffer.counted_bytes();
    memory.at_peak = memory.at_peak && memory.live_bytes == memory.peak_bytes;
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
  /// By device; the host's name is empty.
  const Memories& memories() const { return memories_; }

 private:
  struct Held {
    explicit Held(Buffer&& moved) : buffer(std::move(moved)) {}
    bool was_at_peak() const { return peaks_before < memory->second.peak_number; }

    Buffer buffer;
    typename Memories::value_type* memory = nullptr;
    uint64_t peaks_before = 0;
  };

  absl::node_hash_map<Key, Held> alive_;
  Memories memories_;
};

}  // namespace memtally::accounting
