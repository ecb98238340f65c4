// The monotonic clock that every part takes its times from.
#pragma once

#include <cstdint>
#include <functional>
#include <utility>

#include "memtally/abi.hpp"

namespace memtally {

/// CLOCK_MONOTONIC in nanoseconds.
uint64_t monotonic_ns() noexcept;

/// A source of nanoseconds that never go back. It is a value: each part keeps its own copy.
///
///     uint64_t now = 0;
///     memtally::Clock test_clock([&now] { return now; });
class MEMTALLY_ABI_STD Clock {
 public:
  /// Reads monotonic_ns().
  Clock() = default;
  /// Reads `source` instead, from any thread that uses the part.
  explicit Clock(std::function<uint64_t()> source) : source_(std::move(source)) {}

  /// The time now.
  uint64_t now_ns() const { return source_ ? source_() : monotonic_ns(); }

 private:
  std::function<uint64_t()> source_;
};

}  // namespace memtally
