// A bounded log of the events of PyTorch's CUDA allocator, around the moment that matters most.
//
// It holds the latest events, and the state before the first of them. A while after a moment has been marked,
// it puts a copy aside, which stands until another moment is marked.
#pragma once

#include <deque>

#include "capture/model/cache_state.hpp"

namespace memtally::collect {

class CacheLog {
 public:
  /// PyTorch's viewer draws 15,000 blocks, and each has two events.
  static constexpr size_t kMaxEvents = 30'000;

  void add(capture::CacheEvent event);
  /// For a block that was added just now.
  void describe(uint64_t address, std::string type);
  /// A peak is shown with what follows it. After an exhaustion, no peak matters any more.
  void mark_peak();
  void mark_exhaustion();

  void fill(capture::GpuMemory& gpu) const;

 private:
  struct Copy {
    std::vector<capture::CacheEvent> events;
    uint64_t prior_events = 0;
  };
  Copy copy() const;

  capture::CacheState before_;
  std::deque<capture::CacheEvent> events_;
  size_t events_until_copy_ = 0;
  Copy kept_;
  bool has_exhaustion_ = false;
};

}  // namespace memtally::collect
