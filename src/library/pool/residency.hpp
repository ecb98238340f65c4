// Moves buffers between the host, the shadow store and the device, and makes room by the ladder.
//
// Each move makes its new copy before it gives up the old one, so whatever throws, no data is lost. The rules
// of locking are the caller's: a buffer must be locked while it is brought in or converted, or it could be
// evicted to make room for itself. Not thread-safe.
#pragma once

#include "library/pool/block_store.hpp"
#include "library/pool/managed_buffer.hpp"

namespace memtally::pool {

class Residency {
 public:
  Residency(PoolDevice& device, BufferPoolOptions options)
      : options(std::move(options)), store(device, this->options) {}
  ~Residency();
  Residency(const Residency&) = delete;
  Residency& operator=(const Residency&) = delete;

  /// The whole ladder. No bytes give `none`; failure throws OutOfDeviceMemory.
  DeviceBlock allocate(uint64_t bytes, bool zeroed = false);

  /// Without `keep_values` the buffer gets its blocks only, and must be marked dirty at once.
  void bring_to_device(ManagedBuffer& buffer, bool keep_values);
  /// Leaves the buffer clean, with a host copy.
  void bring_to_host(ManagedBuffer& buffer);
  /// From dense to sparse or back. The buffer must be on the device, and be marked dirty at once.
  void convert(ManagedBuffer& buffer);
  /// Takes back the buffer's blocks and its share of the shadow store.
  void drop(ManagedBuffer& buffer);

  BufferPoolState state() const;

  const BufferPoolOptions options;
  BlockStore store;
  ManagedBuffers buffers;
  std::map<uint64_t, ScratchBlock> scratch;

 private:
  DeviceBlock climb_ladder(uint64_t bytes);
  void evict(ManagedBuffer& victim, bool by_size);
  bool shadow_store_takes(const ManagedBuffer& victim);
  void leave_shadow_store(ManagedBuffer& buffer);
  void upload(ManagedBuffer& buffer);
  void declare(ManagedBuffer& buffer);

  /// Allocates the blocks that `matrix` lacks.
  void allocate_parts(DeviceMatrix& matrix);
  void release_parts(DeviceMatrix& matrix, void (BlockStore::*release)(DeviceBlock, uint64_t));

  uint64_t shadow_bytes_ = 0;
  bool has_warned_ = false;
};

}  // namespace memtally::pool
