// What a runtime did on one device: allocations, transfers, evictions and operations.
//
// Sizes are bytes and times are nanoseconds. An event moves a counter and every whole that the counter is a
// part of, so the sums agree by construction. docs/library/device-statistics.md is the reference.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "memtally/abi.hpp"
#include "memtally/error.hpp"

namespace memtally {

/// One thing that happened: `{.kind = DeviceEvent::Kind::upload, .time_ns = 1200, .bytes = 4096}`.
struct MEMTALLY_ABI_STD DeviceEvent {
  /// What happened, with the counters that it moves.
  enum class Kind : uint8_t {
    device_init,         ///< `device_init_time`
    library_init,        ///< `library_init_time`, `device_init_time`
    operation,           ///< `executed_op_*`, and the heavy hitter named by `operation`
    allocation,          ///< `alloc_*`, `alloc_success_*`, `peak_bytes`
    failed_allocation,   ///< `alloc_count`, `alloc_time`, `alloc_failed_*`
    reuse,               ///< `alloc_reuse_*`
    replace,             ///< `alloc_replace_count`. Report the block's `free` too.
    free,                ///< `free_*`
    zero_fill,           ///< `zero_fill_*`
    upload,              ///< `to_device_*`
    download,            ///< `from_device_*`. An eviction's write-back is not a download.
    device_copy,         ///< `device_copy_*`
    map,                 ///< `map_*`
    eviction,            ///< `evict_*`. Report each block's `free` too.
    forced_cache_clear,  ///< `forced_cache_clear_time`
    forced_evict_all,    ///< `forced_evict_all_time`
    sparse_to_dense,     ///< `sparse_to_dense_*`
    dense_to_sparse,     ///< `dense_to_sparse_*`
    sparse_format,       ///< `sparse_format_*`
  };

  Kind kind = Kind::operation;  ///< What happened.
  uint64_t time_ns = 0;         ///< How long it took.
  uint64_t bytes = 0;           ///< How much device memory it concerned.
  /// The operation that asked for it, under which its phase timer is filed. Empty for none.
  std::string_view operation{};
  /// For an allocation and its free: the block's address or handle, if it has one. A capture uses it to tell
  /// blocks of one size apart.
  uint64_t block = 0;
  bool shadow = false;        ///< An upload or download comes from the shadow store; an eviction goes to it.
  bool converted = false;     ///< An upload narrows to 32 bits; a download or eviction widens to 64.
  bool by_size = false;       ///< An eviction's victim was chosen for its size.
  uint64_t copy_time_ns = 0;  ///< The part of an eviction's time that was spent copying.
};

/// Every counter of a device.
struct DeviceCounters {
  /// Start-up, and the part of it that created library handles or built kernels.
  uint64_t device_init_time = 0, library_init_time = 0;
  /// Operations run on the device.
  uint64_t executed_op_count = 0, executed_op_time = 0;
  /// Attempts on the device's allocator, and the bytes that it granted.
  uint64_t alloc_count = 0, alloc_time = 0, alloc_bytes = 0;
  /// The attempts that succeeded.
  uint64_t alloc_success_count = 0, alloc_success_time = 0;
  /// The attempts that failed, and the bytes that they asked for.
  uint64_t alloc_failed_count = 0, alloc_failed_time = 0, alloc_failed_bytes = 0;
  /// Requests served from a cache. They are not attempts.
  uint64_t alloc_reuse_count = 0, alloc_reuse_bytes = 0;
  /// Cached blocks given up to make room for a smaller one.
  uint64_t alloc_replace_count = 0;
  /// Blocks given back to the device.
  uint64_t free_count = 0, free_time = 0, free_bytes = 0;
  /// The most that was held at once. In a sum of devices, the sum of their peaks.
  uint64_t peak_bytes = 0;
  /// Blocks zeroed.
  uint64_t zero_fill_count = 0, zero_fill_time = 0, zero_fill_bytes = 0;
  /// Uploads.
  uint64_t to_device_count = 0, to_device_time = 0, to_device_bytes = 0;
  /// Downloads for a host read, without evictions.
  uint64_t from_device_count = 0, from_device_time = 0, from_device_bytes = 0;
  /// Copies from device memory to device memory.
  uint64_t device_copy_count = 0, device_copy_time = 0, device_copy_bytes = 0;
  /// Ranges mapped into the host's address space, which need not move a byte.
  uint64_t map_count = 0, map_time = 0, map_bytes = 0;
  /// The evictions that landed in the shadow store, and the time of their copies.
  uint64_t device_to_shadow_count = 0, device_to_shadow_time = 0, device_to_shadow_bytes = 0;
  /// The downloads that the shadow store served.
  uint64_t shadow_to_host_count = 0, shadow_to_host_time = 0, shadow_to_host_bytes = 0;
  /// The uploads that came from the shadow store.
  uint64_t shadow_to_device_count = 0, shadow_to_device_time = 0, shadow_to_device_bytes = 0;
  /// Victims of eviction, clean or dirty, and the part of the time that was spent copying.
  uint64_t evict_count = 0, evict_time = 0, evict_bytes = 0, evict_copy_time = 0;
  /// The victims that were chosen for their size.
  uint64_t evict_by_size_count = 0, evict_by_size_time = 0, evict_by_size_bytes = 0;
  /// Emptying the cache, and evicting everything, because a request could not be met otherwise.
  uint64_t forced_cache_clear_time = 0, forced_evict_all_time = 0;
  /// Uploads that narrowed their values.
  uint64_t double_to_float_count = 0, double_to_float_time = 0;
  /// Downloads and write-backs that widened their values.
  uint64_t float_to_double_count = 0, float_to_double_time = 0;
  /// Conversions on the device from sparse to dense.
  uint64_t sparse_to_dense_count = 0, sparse_to_dense_time = 0;
  /// Conversions on the device from dense to sparse.
  uint64_t dense_to_sparse_count = 0, dense_to_sparse_time = 0;
  /// Host matrices rewritten as CSR before an upload.
  uint64_t sparse_format_count = 0, sparse_format_time = 0;

  /// Every counter with its name, in the order above.
  MEMTALLY_ABI_CONTAINER std::vector<std::pair<std::string_view, uint64_t>> named() const;
  /// Compares every counter.
  bool operator==(const DeviceCounters&) const = default;
};

/// A device's statistics at one moment, or the sum of several devices'. A plain value.
struct MEMTALLY_ABI_CONTAINER DeviceFigures {
  /// How often something ran, and for how long in all.
  struct Timer {
    uint64_t count = 0;    ///< Times it ran.
    uint64_t time_ns = 0;  ///< Their total.
    /// Compares both.
    bool operator==(const Timer&) const = default;
  };
  /// Timers by name.
  using Timers = std::map<std::string, Timer, std::less<>>;

  DeviceCounters counters;  ///< The counters.
  uint64_t held_bytes = 0;  ///< Allocated and not yet freed. A level, which `reset` leaves alone.
  Timers operations;        ///< The operations that ran on the device.
  std::map<std::string, Timers, std::less<>> phases;  ///< By operation, then by phase.

  /// Adds another device's figures.
  DeviceFigures& operator+=(const DeviceFigures& other);

  /// The main counters, in eight lines.
  std::string summary() const;
  /// One operation's phases, costliest first: "upload[0.012s,3], free[0.001s,2]". Empty if it has none.
  std::string phase_text(std::string_view operation) const;
  /// A table of the `count` operations with the most time, or a single dash if there are none.
  std::string heavy_hitters(size_t count = 10, bool with_phases = false) const;
};

/// The statistics of one device. Thread-safe. Under `memtally run`, its events also reach the capture, with
/// their stacks.
class DeviceStatistics {
 public:
  /// `api` is how the runtime reaches the device: "opencl", "cuda", or any name of its own.
  explicit DeviceStatistics(std::string name = "device", std::string api = "runtime");
  /// A capture keeps what it has.
  ~DeviceStatistics();
  DeviceStatistics(const DeviceStatistics&) = delete;
  DeviceStatistics& operator=(const DeviceStatistics&) = delete;

  /// Counts an event. Throws Error and changes nothing if it has a detail that its kind cannot have, or a
  /// copy that took longer than the whole.
  void record(const DeviceEvent& event);
  /// Adds to a phase timer of the caller's own. Throws Error if either name is empty.
  void record_phase(std::string_view operation, std::string_view phase, uint64_t time_ns);
  /// For a runtime that counts its operations itself.
  void set_executed_op_count(uint64_t count);

  /// The counters as they stand. Unlike figures(), it does not allocate.
  DeviceCounters counters() const;
  /// The counters and the timers as they stand.
  DeviceFigures figures() const;

  /// Clears the phase timers alone.
  void reset_phase_timers();
  /// Clears every counter and timer. A capture keeps what it has.
  void reset();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace memtally
