// One heap's totals for each stack, exact at the peak and at the end. base/peak_tracker.hpp explains why the
// peak needs no copy of the table.
#pragma once

#include <absl/container/node_hash_map.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>
#include <vector>

#include "base/peak_tracker.hpp"
#include "capture/model/heap_model.hpp"

namespace memtally::collect {

/// A stack's place in one heap's table.
enum class Row : uint32_t {};
constexpr size_t index_of(Row row) { return static_cast<size_t>(row); }

/// What a block adds to the live totals. A sampled one stands for more than itself.
struct Amount {
  uint64_t bytes = 0;
  uint64_t blocks = 0;
};

class HeapStats {
 public:
  Row row_of(base::StackId stack);
  size_t size() const { return rows_.size(); }
  base::StackId stack_of(Row row) const { return rows_[index_of(row)].stack; }

  /// `calls` allocations have made `amount` live.
  [[gnu::always_inline]] void record_alloc(Row row, Amount amount, uint64_t calls) {
    Totals& totals = change(row);
    totals.allocations += calls;
    totals.allocated_bytes += amount.bytes;
    totals.live_bytes += amount.bytes;
    totals.live_blocks += amount.blocks;
    if (totals.live_bytes >= kNotableBytes && !totals.is_notable) [[unlikely]]
      make_notable(row);
    allocations_ += calls;
    allocated_bytes_ += amount.bytes;
    live_blocks_ += amount.blocks;
    total_.add(amount.bytes);
    recent_high_ = std::max(recent_high_, live_bytes());
  }

  [[gnu::always_inline]] void record_free(Row row, Amount amount, bool is_temporary) {
    Totals& totals = change(row);
    totals.live_bytes -= amount.bytes;
    totals.live_blocks -= amount.blocks;
    totals.temporary += is_temporary ? amount.blocks : 0;
    totals.low_bytes = std::min(totals.low_bytes, totals.live_bytes);
    temporary_ += is_temporary ? amount.blocks : 0;
    live_blocks_ -= amount.blocks;
    total_.subtract(amount.bytes);
    recent_low_ = std::min(recent_low_, live_bytes());
  }

  /// For a row that is measured or estimated, and not counted block by block. No call is counted.
  void set_live(Row row, Amount amount) {
    const Amount old = live(row);
    adjustments_ += old.bytes != amount.bytes;
    const uint64_t allocated = rows_[index_of(row)].allocated_bytes, all_allocated = allocated_bytes_;
    as_one_step(row, [&] {
      record_free(row, old, false);
      record_alloc(row, amount, 0);
    });
    rows_[index_of(row)].allocated_bytes = allocated;
    allocated_bytes_ = all_allocated;
  }

  /// `replace` frees a block of this row and allocates its successor. The moment between them leaves no trace
  /// in the lows.
  void as_one_step(Row row, auto replace) {
    const Lows before = lows(row);
    replace();
    restore(before);
  }

  struct Lows {
    Row row{};
    uint64_t row_bytes = 0;
    uint64_t total_bytes = 0;
  };
  Lows lows(Row row) const { return {row, rows_[index_of(row)].low_bytes, recent_low_}; }
  void restore(const Lows& lows) {
    rows_[index_of(lows.row)].low_bytes = std::min(lows.row_bytes, live_bytes(lows.row));
    recent_low_ = std::min(lows.total_bytes, live_bytes());
  }

  /// A mapping has been split in two.
  void add_block(Row row) {
    ++change(row).live_blocks;
    ++live_blocks_;
  }

  uint64_t live_bytes() const { return total_.live_bytes(); }
  uint64_t live_bytes(Row row) const { return rows_[index_of(row)].live_bytes; }
  Amount live(Row row) const { return {live_bytes(row), rows_[index_of(row)].live_blocks}; }
  uint64_t peak_bytes() const { return total_.peak_bytes(); }

  size_t most_live_rows() const { return marks_.size() - std::ranges::count(marks_, Mark::empty); }
  void for_each_live_row(auto visit) const {
    for (size_t i = 0; i < rows_.size(); ++i) {
      if (marks_[i] != Mark::empty && rows_[i].live_bytes != 0) visit(static_cast<Row>(i));
    }
  }

  /// The rows that have ever held a few pages, in the order in which they first did.
  const std::vector<Row>& notable_rows() const { return notable_; }

  /// Keeps a row out of `notable_rows`, and so out of every history.
  void exclude_from_history(Row row) { rows_[index_of(row)].is_notable = true; }
  capture::SeriesKind series_kind(Row row) const { return rows_[index_of(row)].series_kind; }
  void set_series_kind(Row row, capture::SeriesKind kind) { rows_[index_of(row)].series_kind = kind; }

  /// It differs between two moments if any row's live bytes or calls do.
  std::array<uint64_t, 3> version() const { return {allocations_, adjustments_, live_bytes()}; }

  /// Each of these asks for the highs of its own intervals.
  enum class Reader : uint8_t { timeline, time_checkpoints, step_checkpoints };
  uint64_t high(Reader reader) const { return std::max(highs_[static_cast<size_t>(reader)], recent_high_); }
  /// The most or least that was live since the last such call.
  uint64_t take_high(Reader reader = Reader::timeline) {
    for (uint64_t& high : highs_) high = std::max(high, recent_high_);
    recent_high_ = live_bytes();
    return std::exchange(highs_[static_cast<size_t>(reader)], 0);
  }
  uint64_t take_low() { return std::exchange(recent_low_, live_bytes()); }
  uint64_t take_low(Row row) { return std::exchange(rows_[index_of(row)].low_bytes, live_bytes(row)); }

  capture::HeapTotals totals() const {
    return {allocations_, allocated_bytes_, peak_bytes(), live_bytes(), std::min(temporary_, allocations_),
            live_blocks_};
  }
  std::vector<capture::StackTotals> all_rows() const;
  /// The rows that have changed since the last call.
  std::vector<capture::StackTotals> take_changed_rows();

 private:
  struct Totals {
    uint64_t allocations = 0;
    uint64_t allocated_bytes = 0;
    uint64_t live_bytes = 0;
    uint64_t live_blocks = 0;
    uint64_t temporary = 0;
    uint64_t low_bytes = 0;
    uint64_t peak_stamp = 0;
    uint64_t bytes_at_peak = 0;  ///< Valid while `peak_stamp` is current; else `live_bytes` is the figure.
    base::StackId stack{};
    bool is_notable = false;
    capture::SeriesKind series_kind{};
  };
  /// How a row stands to what take_changed_rows last gave for it.
  enum class Mark : uint8_t {
    empty,  ///< The same, and it holds nothing.
    same,
    same_until_peak,  ///< Its live bytes will replace its bytes at the peak.
    changed
  };
  static constexpr uint64_t kNotableBytes = 4096;

  [[gnu::always_inline]] Totals& change(Row row) {
    marks_[index_of(row)] = Mark::changed;
    Totals& totals = rows_[index_of(row)];
    totals.bytes_at_peak = bytes_at_peak(totals);
    totals.peak_stamp = total_.peak_number();
    return totals;
  }
  [[gnu::always_inline]] uint64_t bytes_at_peak(const Totals& row) const {
    return row.peak_stamp == total_.peak_number() ? row.bytes_at_peak : row.live_bytes;
  }
  capture::StackTotals exported(const Totals& row) const;
  void make_notable(Row row);

  std::vector<Totals> rows_;
  std::vector<Mark> marks_;
  /// Each stack's row plus one. New stacks have consecutive ids, so the page that they need is in the cache.
  static constexpr size_t kStacksPerPage = 256;
  absl::node_hash_map<size_t, std::array<uint32_t, kStacksPerPage>> row_numbers_;
  std::vector<Row> notable_;
  uint64_t allocations_ = 0;
  uint64_t allocated_bytes_ = 0;
  uint64_t temporary_ = 0;
  uint64_t live_blocks_ = 0;
  base::PeakTracker total_;
  uint64_t recent_high_ = 0;
  uint64_t recent_low_ = 0;
  uint64_t taken_peak_number_ = 0;
  uint64_t adjustments_ = 0;
  std::array<uint64_t, 3> highs_{};  ///< By Reader: its high before `recent_high_` was last reset.
};

}  // namespace memtally::collect
