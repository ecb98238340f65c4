// Where a counter's value lives: a base, plus one cell for each thread that has added to it.
//
// A thread's cells for 32 values lie together, so that a registry of many counters costs each thread 8 bytes
// a counter, not a cache line. A lane outlives its thread, whose sums stay in it for the next thread that
// takes its number. Nothing on the way to a cell takes a lock, so a fork cannot strand one.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>

#include "memtally/counter.hpp"

namespace memtally::library {

/// The lanes of detail::kCounterColumns values.
class CounterPage {
 public:
  CounterPage() = default;
  ~CounterPage();
  CounterPage(const CounterPage&) = delete;
  CounterPage& operator=(const CounterPage&) = delete;

  uint64_t number() const { return number_; }
  const detail::CounterRows& rows() const { return rows_; }
  /// The calling thread's lane. Null if it is exiting, if 4096 live threads have one, or without memory.
  detail::CounterLane* own_lane() noexcept;
  uint64_t sum(uint32_t column) const noexcept;

 private:
  static inline std::atomic<uint64_t> count_{0};
  const uint64_t number_ = ++count_;
  detail::CounterRows rows_{};
  std::atomic<uint32_t> lane_limit_{0};  // No lane from here on exists.
};

/// Sends the calling thread's next add through Counter::add_slow.
void suspend_own_lane() noexcept;

}  // namespace memtally::library

namespace memtally::detail {

class CounterValue {
 public:
  CounterValue(std::shared_ptr<library::CounterPage> page, uint32_t column)
      : page_(std::move(page)), column_(column) {}

  static Counter make(const std::shared_ptr<library::CounterPage>& page, uint32_t column, CounterUid uid);
  static CounterValue& of(const Counter& counter) { return *counter.value_; }
  /// Equal UIDs do not tell, since they come round again when a registry is cleared.
  static bool same(const Counter& a, const Counter& b) { return a.value_ == b.value_; }

  void add(uint64_t amount) noexcept;
  void set(int64_t value) noexcept;
  int64_t read() noexcept;

  /// While there is a source, each read sets the value from it first. One that throws leaves the value as it
  /// was. Once this returns, the previous source is never called again.
  void set_source(std::function<int64_t()> source);
  bool has_source() const { return has_source_.load(std::memory_order_relaxed); }

 private:
  uint64_t added() const noexcept { return page_->sum(column_) + laneless_.load(std::memory_order_relaxed); }

  const std::shared_ptr<library::CounterPage> page_;
  const uint32_t column_;
  std::atomic<uint64_t> base_{0};
  std::atomic<uint64_t> laneless_{0};

  std::atomic<bool> has_source_{false};
  std::mutex source_mutex_;
  std::function<int64_t()> source_;
};

}  // namespace memtally::detail
