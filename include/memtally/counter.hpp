// The handle to one value of a counter. CounterRegistry makes them.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>

#include "memtally/abi.hpp"

namespace memtally {

/// Names one value of a counter. A counter with a value per core has consecutive ones.
using CounterUid = uint16_t;

// Here only so that Counter::add can be inlined. Not part of the API.
namespace detail {

class CounterValue;

/// A page holds this many values, one per column.
constexpr uint32_t kCounterColumns = 32;
/// Each live thread that adds has a lane. Lanes are found in two steps: the row, then the place in it.
constexpr uint32_t kLanesPerRow = 64;
constexpr uint32_t kLaneRows = 64;
/// The lane of a thread that has none. Its row always stays null, which spares the fast path a comparison.
constexpr uint32_t kNoLane = kLaneRows * kLanesPerRow;

/// What one thread has added to a page. Processors fetch cache lines in pairs, hence 128.
struct alignas(128) CounterLane {
  std::array<std::atomic<uint64_t>, kCounterColumns> cells{};
};
using CounterRow = std::array<std::atomic<CounterLane*>, kLanesPerRow>;
using CounterRows = std::array<std::atomic<CounterRow*>, kLaneRows + 1>;

extern constinit thread_local uint32_t thread_lane;

/// The thread's lane in the page that it last added to. No two pages ever have the same number, and none has
/// 0.
struct RecentLane {
  uint64_t page = 0;
  CounterLane* lane = nullptr;
};
extern constinit thread_local RecentLane recent_lane;

}  // namespace detail

/// A signed 64-bit value that wraps around. Any thread may use a handle or a copy of it, and none of them
/// waits for another. A handle stays safe to use after its registry is cleared or destroyed.
class MEMTALLY_ABI_STD Counter {
 public:
  /// A copy names the same value. There is no move, so no handle is ever empty.
  Counter(const Counter&) = default;
  /// Makes this handle name the other's value.
  Counter& operator=(const Counter&) = default;

  /// Adds to a cell that only this thread writes. read() sums the cells.
  void add(int64_t amount) const noexcept { add_wrapping(static_cast<uint64_t>(amount)); }
  /// Adds `-amount`.
  void subtract(int64_t amount) const noexcept { add_wrapping(-static_cast<uint64_t>(amount)); }
  /// Adds 1.
  void increment() const noexcept { add_wrapping(1); }
  /// Replaces the value. An add that overlaps this call counts as before it or after it.
  void set(int64_t value) const noexcept;
  /// The raw value, not multiplied. It includes every add that returned before this call.
  int64_t read() const noexcept;
  /// The value's UID in its registry.
  CounterUid uid() const noexcept { return uid_; }

 private:
  friend class detail::CounterValue;
  Counter() = default;

  void add_wrapping(uint64_t amount) const noexcept {
    detail::RecentLane& recent = detail::recent_lane;
    if (recent.page != page_) [[unlikely]] {
      const uint32_t lane = detail::thread_lane;
      const auto* row = (*rows_)[lane / detail::kLanesPerRow].load(std::memory_order_acquire);
      auto* own = row ? (*row)[lane % detail::kLanesPerRow].load(std::memory_order_acquire) : nullptr;
      if (!own) return add_slow(amount);
      recent = {page_, own};
    }
    // The cell has one writer, so a load and a store will do. A locked add costs several times as much.
    auto& cell = recent.lane->cells[column_];
    cell.store(cell.load(std::memory_order_relaxed) + amount, std::memory_order_relaxed);
  }
  void add_slow(uint64_t amount) const noexcept;

  const detail::CounterRows* rows_ = nullptr;
  uint64_t page_ = 0;
  uint32_t column_ = 0;
  CounterUid uid_ = 0;
  std::shared_ptr<detail::CounterValue> value_;
};

}  // namespace memtally
