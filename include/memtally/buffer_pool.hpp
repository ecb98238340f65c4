// Keeps more matrices than a device can hold: it caches blocks, evicts, and brings data back on demand.
// docs/library/buffer-pool.md describes the allocation ladder. Link with memtally::pool.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "memtally/abi.hpp"
#include "memtally/clock.hpp"
#include "memtally/error.hpp"
#include "memtally/matrix.hpp"
#include "memtally/pool_device.hpp"

namespace memtally {

class BufferPool;

/// Which unlocked buffer goes first when no single one makes room. Ties go to the oldest.
enum class EvictionPolicy : uint8_t {
  lru,        ///< Unlocked longest ago.
  mru,        ///< Unlocked most recently.
  lfu,        ///< Unlocked the fewest times.
  min_evict,  ///< The smallest that covers the request, failing that the largest.
};

/// How a BufferPool behaves.
struct MEMTALLY_ABI_STD BufferPoolOptions {
  EvictionPolicy policy = EvictionPolicy::lru;  ///< The order of eviction.
  double utilisation = 0.9;   ///< A request fits if it is at most this share of the free bytes; in (0, 1].
  bool eager_free = false;    ///< Gives freed blocks back to the device instead of caching them.
  bool narrow = false;        ///< Holds 64-bit values as 32-bit ones on the device.
  uint64_t shadow_bytes = 0;  ///< The shadow store's budget of host memory. 0 is off.
  Clock clock{};              ///< Times the events.
  /// Gets each warning, and must not call the pool. By default they go to stderr.
  std::function<void(std::string_view)> warn{};
};

/// Names a managed buffer. An id is never reused.
struct PoolBuffer {
  const BufferPool* pool = nullptr;  ///< Its pool.
  uint64_t id = 0;                   ///< From 1, in the order of creation.
};

/// Device memory that the caller manages, and that is never evicted.
struct ScratchBlock {
  const BufferPool* pool = nullptr;  ///< Its pool.
  uint64_t id = 0;                   ///< Never reused. 0 for the empty handle.
  DeviceBlock block{};               ///< `none` for the empty handle.
  uint64_t bytes = 0;                ///< As requested.
};

/// What a lock is for.
enum class Access : uint8_t {
  read,    ///< Shared with other readers.
  write,   ///< Exclusive, to overwrite every value: a dense buffer's old ones are not uploaded.
  update,  ///< Exclusive, to change the values that are there.
};

/// Where a buffer's data is.
struct BufferStatus {
  bool on_device = false;   ///< It has its blocks.
  bool dirty = false;       ///< The device's copy, or the shadow store's, is newer than the host's.
  bool shadowed = false;    ///< It lies in the shadow store.
  uint32_t read_locks = 0;  ///< How many readers hold it.
  bool write_lock = false;  ///< Whether a writer does.
};

/// Who holds the device's memory.
struct BufferPoolState {
  /// One kind of holder.
  struct Usage {
    uint64_t objects = 0;  ///< Buffers; or for the cache and scratch, blocks.
    uint64_t blocks = 0;   ///< One for a dense buffer, three for a sparse one.
    uint64_t bytes = 0;    ///< Of those blocks.
    /// Compares every field.
    bool operator==(const Usage&) const = default;
  };
  Usage locked;                      ///< Buffers that cannot be evicted.
  Usage dirty;                       ///< Unlocked, and to be written back when evicted.
  Usage clean;                       ///< Unlocked, and free to drop.
  Usage cached;                      ///< Freed blocks that wait for a request of their size.
  Usage scratch;                     ///< If memory runs out, look here for leaks.
  Usage total;                       ///< The sum of the five.
  uint64_t shadow_objects = 0;       ///< Buffers in the shadow store.
  uint64_t shadow_bytes = 0;         ///< What they take of the host's memory.
  uint64_t shadow_budget_bytes = 0;  ///< What they may take.
  uint64_t device_free_bytes = 0;    ///< As the device says.
  uint64_t device_total_bytes = 0;   ///< As the device says.

  /// The same as a table.
  std::string text() const;
};

/// Every step of the ladder has failed. No data is lost, and the pool stays usable.
class OutOfDeviceMemory : public Error {
 public:
  /// what() gives the size, and the state as a table.
  OutOfDeviceMemory(uint64_t requested_bytes, const BufferPoolState& state);
  /// The size of the block that could not be had.
  uint64_t requested_bytes() const noexcept { return requested_bytes_; }
  /// The pool as it stood then.
  const BufferPoolState& state() const noexcept { return state_; }

 private:
  uint64_t requested_bytes_;
  BufferPoolState state_;
};

/// Safe to call from several threads; calls take turns, and a lock that conflicts is an error, not a wait.
/// A call that is rejected throws Error and changes nothing. One that fails, for want of memory or in the
/// device, loses no data.
///
/// `operation` names who asks: the work is filed under it in the device's phase timers. While a buffer is on
/// the device, it is also in default_buffer_log() and in the capture, by its name.
class BufferPool {
 public:
  /// `device` must outlive the pool.
  explicit BufferPool(PoolDevice& device, BufferPoolOptions options = {});
  /// Gives every block back, and drops every buffer.
  ~BufferPool();
  BufferPool(const BufferPool&) = delete;
  BufferPool& operator=(const BufferPool&) = delete;

  /// A buffer with these contents. It takes no device memory until it is acquired.
  PoolBuffer create(std::string_view name, Matrix contents);
  /// A dense buffer of zeros. It takes no memory on either side until it is used.
  PoolBuffer create(std::string_view name, uint32_t rows, uint32_t columns, Precision precision);
  /// Drops an unlocked buffer.
  void destroy(PoolBuffer buffer, std::string_view operation = {});

  /// Brings the buffer to the device and locks it there. The blocks are good until the release.
  DeviceMatrix acquire(PoolBuffer buffer, Access access, std::string_view operation = {});
  /// Undoes one acquire.
  void release(PoolBuffer buffer);

  /// The contents, in the precision that the buffer was created with. A dirty buffer is downloaded and stays
  /// on the device. The result never changes. The buffer must not be locked for writing.
  std::shared_ptr<const Matrix> read(PoolBuffer buffer, std::string_view operation = {});

  /// Converts an unlocked buffer on the device, unless it is dense already. It then counts as written.
  void to_dense(PoolBuffer buffer, std::string_view operation = {});
  /// The reverse, to CSR.
  void to_sparse(PoolBuffer buffer, std::string_view operation = {});

  /// A block for the caller's own use, zeroed if asked. No bytes give the empty handle.
  ScratchBlock allocate_scratch(uint64_t bytes, bool zeroed = false, std::string_view operation = {});
  /// Freeing the empty handle does nothing.
  void free_scratch(const ScratchBlock& scratch, std::string_view operation = {});
  /// Gives every cached block back to the device.
  void clear_cache(std::string_view operation = {});

  /// Where one buffer is.
  BufferStatus status(PoolBuffer buffer) const;
  /// Who holds the device's memory.
  BufferPoolState state() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

/// Holds a buffer from BufferPool::acquire to BufferPool::release.
class BufferLock {
 public:
  /// Acquires.
  BufferLock(BufferPool& pool, PoolBuffer buffer, Access access, std::string_view operation = {})
      : pool_(pool), buffer_(buffer), matrix_(pool.acquire(buffer, access, operation)) {}
  /// Releases.
  ~BufferLock() { pool_.release(buffer_); }
  BufferLock(const BufferLock&) = delete;
  BufferLock& operator=(const BufferLock&) = delete;

  /// The buffer on the device.
  const DeviceMatrix& operator*() const { return matrix_; }
  /// The same.
  const DeviceMatrix* operator->() const { return &matrix_; }

 private:
  BufferPool& pool_;
  PoolBuffer buffer_;
  DeviceMatrix matrix_;
};

}  // namespace memtally
