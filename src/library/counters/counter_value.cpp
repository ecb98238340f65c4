#include "library/counters/counter_value.hpp"

#include <bit>
#include <new>

namespace memtally::detail {
constinit thread_local uint32_t thread_lane = kNoLane;
constinit thread_local RecentLane recent_lane;
}  // namespace memtally::detail

namespace memtally::library {
namespace {

using detail::kLanesPerRow;
using detail::kNoLane;

// One bit per lane. Giving a lane back releases and taking it acquires, so its next thread sees the cells.
constinit std::array<std::atomic<uint64_t>, detail::kLaneRows> lanes_taken{};
constinit thread_local bool lane_given_back = false;

uint32_t take_lane() {
  for (uint32_t row = 0; row < lanes_taken.size(); ++row) {
    uint64_t bits = lanes_taken[row].load(std::memory_order_relaxed);
    while (bits != UINT64_MAX) {
      const uint32_t bit = std::countr_one(bits);
      if (lanes_taken[row].compare_exchange_weak(bits, bits | uint64_t{1} << bit, std::memory_order_acquire))
        return row * kLanesPerRow + bit;
    }
  }
  return kNoLane;
}

struct LaneLease {
  const uint32_t lane = take_lane();
  ~LaneLease() {
    // Destructors that run after this one may still add.
    lane_given_back = true;
    suspend_own_lane();
    if (lane != kNoLane)
      lanes_taken[lane / kLanesPerRow].fetch_and(~(uint64_t{1} << lane % kLanesPerRow),
                                                 std::memory_order_release);
  }
};

template <class T>
T* load_or_create(std::atomic<T*>& pointer) {
  T* present = pointer.load(std::memory_order_acquire);
  if (present) return present;
  T* const fresh = new (std::nothrow) T{};
  if (pointer.compare_exchange_strong(present, fresh, std::memory_order_acq_rel)) return fresh;
  delete fresh;
  return present;
}

}  // namespace

CounterPage::~CounterPage() {
  for (const auto& pointer : rows_) {
    const std::unique_ptr<detail::CounterRow> row(pointer.load());
    if (!row) continue;
    for (const auto& lane : *row) delete lane.load();
  }
}

detail::CounterLane* CounterPage::own_lane() noexcept {
  if (lane_given_back) return nullptr;
  static thread_local const LaneLease lease;
  const uint32_t lane = lease.lane;
  if (lane == kNoLane) return nullptr;
  detail::thread_lane = lane;

  uint32_t limit = lane_limit_.load(std::memory_order_relaxed);
  while (limit <= lane && !lane_limit_.compare_exchange_weak(limit, lane + 1, std::memory_order_relaxed)) {
  }
  detail::CounterRow* const row = load_or_create(rows_[lane / kLanesPerRow]);
  return row ? load_or_create((*row)[lane % kLanesPerRow]) : nullptr;
}

uint64_t CounterPage::sum(uint32_t column) const noexcept {
  uint64_t total = 0;
  const uint32_t limit = lane_limit_.load(std::memory_order_relaxed);
  for (uint32_t number = 0; number < limit; ++number) {
    const auto* row = rows_[number / kLanesPerRow].load(std::memory_order_acquire);
    const auto* lane = row ? (*row)[number % kLanesPerRow].load(std::memory_order_acquire) : nullptr;
    if (lane) total += lane->cells[column].load(std::memory_order_relaxed);
  }
  return total;
}

void suspend_own_lane() noexcept {
  detail::thread_lane = kNoLane;
  detail::recent_lane = {};
}

}  // namespace memtally::library

namespace memtally::detail {

Counter CounterValue::make(const std::shared_ptr<library::CounterPage>& page, uint32_t column,
                           CounterUid uid) {
  Counter counter;
  counter.rows_ = &page->rows();
  counter.page_ = page->number();
  counter.column_ = column;
  counter.uid_ = uid;
  counter.value_ = std::make_shared<CounterValue>(page, column);
  return counter;
}

void CounterValue::add(uint64_t amount) noexcept {
  CounterLane* const lane = page_->own_lane();
  (lane ? lane->cells[column_] : laneless_).fetch_add(amount, std::memory_order_relaxed);
}

void CounterValue::set(int64_t value) noexcept {
  // Only their threads may write the cells, so the base cancels them. The release pairs with read(), which
  // must not see older cells than those cancelled here.
  base_.store(static_cast<uint64_t>(value) - added(), std::memory_order_release);
}

int64_t CounterValue::read() noexcept {
  if (has_source()) {
    try {
      const std::lock_guard lock(source_mutex_);
      if (source_) set(source_());
    } catch (const std::exception&) {
      // A sampler or a scraper has no caller to report this to, so the last good value stays.
    }
  }
  const uint64_t base = base_.load(std::memory_order_acquire);
  return static_cast<int64_t>(base + added());
}

void CounterValue::set_source(std::function<int64_t()> source) {
  const std::lock_guard lock(source_mutex_);
  source_ = std::move(source);
  has_source_.store(static_cast<bool>(source_), std::memory_order_relaxed);
}

}  // namespace memtally::detail
