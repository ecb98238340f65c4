// What lies behind a BufferLog, for the tracked types and the C API as well as for the class itself.
//
// Each event goes to the capture if there is one, and to the history if the log is on. None of them throws.
#pragma once

#include <unistd.h>

#include <atomic>
#include <cstdint>

#include "base/guarded.hpp"
#include "library/buffers/buffer_history.hpp"
#include "library/stacks/live_stack.hpp"
#include "memtally/buffer_log.hpp"
#include "wire/annotations.hpp"

namespace memtally::library {

class LogState {
 public:
  explicit LogState(Clock clock);
  static LogState& of(BufferLog& log) { return *log.state_; }

  uint64_t create(const BufferInfo& buffer, const Origin& origin) noexcept;
  void destroy(uint64_t id, const Origin& origin) noexcept;
  void set_reference(uint64_t id, uint64_t holder, bool holds, const Origin& origin) noexcept;
  uint64_t create_pool(std::string_view name, uint64_t bytes, std::string_view device,
                       const Origin& origin) noexcept;
  void destroy_pool(uint64_t id, const Origin& origin) noexcept;

  /// The half of `create` that allocates nothing: settles the id, and tells the capture.
  uint64_t announce(wire::BufferCreated buffer, uint64_t length, const Origin& origin) noexcept;

  /// If the log is on, runs `change(history, context)` under its lock.
  void write(const Origin& origin, auto&& change) noexcept {
    if (!enabled_.load(std::memory_order_relaxed)) return;
    try {
      library::EventContext context{origin.stack(), gettid()};
      const auto history = history_.lock();
      context.timestamp_ns = clock_.now_ns();  // Under the lock, so that times rise with the sequence.
      change(history.value, context);
    } catch (const std::bad_alloc&) {
      ++lost_events_;
    }
  }

 private:
  friend BufferLog;

  /// All logs of a process share one space of ids in the capture.
  uint64_t in_capture(uint64_t id) const { return id ? id + capture_offset_ : 0; }

  const Clock clock_;
  const uint64_t capture_offset_;
  std::atomic<bool> enabled_ = false;
  std::atomic<uint64_t> last_buffer_ = 0;
  std::atomic<uint64_t> last_pool_ = 0;
  std::atomic<uint64_t> lost_events_ = 0;
  base::Guarded<BufferHistory> history_;
};

}  // namespace memtally::library
