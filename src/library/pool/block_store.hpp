// The pool's dealings with the device's allocator, each one counted, and the cache of freed blocks.
// Not thread-safe.
#pragma once

#include <map>
#include <string_view>

#include "memtally/buffer_pool.hpp"

namespace memtally::pool {

/// Times a piece of work, from its construction on, and files it under the operation that asked for it.
class Stopwatch {
 public:
  Stopwatch(DeviceStatistics& statistics, const Clock& clock, std::string_view operation)
      : statistics_(statistics), clock_(clock), operation_(operation), start_ns_(clock.now_ns()) {}

  uint64_t elapsed_ns() const { return clock_.now_ns() - start_ns_; }
  /// Adds the elapsed time to the event's own.
  void record(DeviceEvent event) const {
    event.time_ns += elapsed_ns();
    event.operation = operation_;
    statistics_.record(event);
  }

 private:
  DeviceStatistics& statistics_;
  const Clock& clock_;
  std::string_view operation_;
  uint64_t start_ns_;
};

class BlockStore {
 public:
  BlockStore(PoolDevice& device, const BufferPoolOptions& options) : device_(device), options_(options) {}

  PoolDevice& device() const { return device_; }
  /// Work is filed under this from now on. The text must last as long.
  void set_operation(std::string_view operation) { operation_ = operation; }
  Stopwatch stopwatch() const { return {device_.statistics(), options_.clock, operation_}; }

  /// Steps 1 to 4 of the ladder: all that can be done without evicting. `none` leaves the cache empty.
  DeviceBlock obtain(uint64_t bytes);
  /// Asks the device once.
  DeviceBlock attempt(uint64_t bytes);
  DeviceBlock attempt_if_fits(uint64_t bytes);
  void zero(DeviceBlock block, uint64_t bytes);

  /// Parks the block in the cache, unless the pool frees eagerly. Both ignore `none`.
  void recycle(DeviceBlock block, uint64_t bytes);
  void free(DeviceBlock block, uint64_t bytes);
  void clear_cache();

  BufferPoolState::Usage cached() const;

 private:
  PoolDevice& device_;
  const BufferPoolOptions& options_;
  std::string_view operation_;
  std::multimap<uint64_t, DeviceBlock> cache_;  // By size. Within one, in the order of parking.
};

}  // namespace memtally::pool
