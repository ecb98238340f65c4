// A running total and its peak, from which the parts of the peak can be recovered without copying them.
//
// Peaks are numbered. A part, such as a stack or a buffer, notes the current number whenever it changes. If
// its note is out of date, it has not changed since the latest peak, so what it holds now is what it held
// then. It therefore needs to save its old value only at its first change after each peak.
#pragma once

#include <cstdint>

namespace memtally::base {

class PeakTracker {
 public:
  /// Returns whether the total has set a new peak.
  [[gnu::always_inline]] bool add(uint64_t bytes) {
    live_bytes_ += bytes;
    if (live_bytes_ <= peak_bytes_) return false;
    peak_bytes_ = live_bytes_;
    ++peak_number_;
    return true;
  }

  [[gnu::always_inline]] void subtract(uint64_t bytes) { live_bytes_ -= bytes; }

  /// Makes this moment the peak. The total must be at its highest.
  void renew_peak() { ++peak_number_; }

  uint64_t live_bytes() const { return live_bytes_; }
  uint64_t peak_bytes() const { return peak_bytes_; }
  uint64_t peak_number() const { return peak_number_; }

 private:
  uint64_t live_bytes_ = 0;
  uint64_t peak_bytes_ = 0;
  uint64_t peak_number_ = 0;
};

}  // namespace memtally::base
