// Remembers which names have been sent, so that later events can carry a hash in their place. A kernel's name
// can be thousands of bytes long, and a busy GPU runs 200,000 kernels a second.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace memtally::wire {

class SentNames {
 public:
  /// Calls `send(id, text)`, where `text` is empty if an earlier call has already sent that name. The id is
  /// never zero. It comes from the characters, since the name of a kernel that was unloaded can leave its
  /// address to another.
  void send_once(std::string_view name, auto send) {
    const uint64_t id = hash(name);
    std::atomic<uint64_t>& slot = sent_[id >> (64 - kSlotBits)];
    if (slot.load(std::memory_order_acquire) == id) return send(id, std::string_view());
    send(id, name);
    // Only now, so that no other thread's event without the name can come first.
    slot.store(id, std::memory_order_release);
  }

 private:
  /// Two names that share a slot are merely sent again.
  static constexpr int kSlotBits = 13;

  static uint64_t hash(std::string_view name) {
    uint64_t hash = name.size();
    for (size_t at = 0; at < name.size(); at += sizeof hash) {
      uint64_t word = 0;
      if (name.size() - at >= sizeof word) {
        std::memcpy(&word, &name[at], sizeof word);
      } else {
        std::memcpy(&word, &name[at], name.size() - at);
      }
      hash = (hash ^ word) * 0x9e3779b97f4a7c15;
      hash ^= hash >> 32;
    }
    return hash | 1;
  }

  std::array<std::atomic<uint64_t>, size_t{1} << kSlotBits> sent_{};
};

}  // namespace memtally::wire
