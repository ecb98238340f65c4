// What the pool knows of one buffer.
//
// The newest data is in exactly one place:
//   clean           `host`; or nowhere if that is null, which stands for zeros. The device may have a copy.
//   dirty           the device
//   dirty, evicted  `shadow`
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "memtally/buffer_pool.hpp"
#include "memtally/instrument.hpp"

namespace memtally::pool {

struct ManagedBuffer {
  std::string name;
  Precision host_precision{};
  /// How it lies on the device, or would. Its blocks are `none` unless it is there or on its way.
  DeviceMatrix device;
  /// The other layout, while it is being converted.
  DeviceMatrix converted;
  std::shared_ptr<const Matrix> host;
  std::optional<Matrix> shadow;
  /// Names its bytes in a capture and in the default buffer log, while it is on the device.
  TrackedBuffer declaration;

  bool on_device = false;
  bool dirty = false;
  bool write_lock = false;
  uint32_t read_locks = 0;
  uint64_t last_use = 0;
  uint64_t uses = 0;

  bool is_locked() const { return write_lock || read_locks; }
  bool is_narrowed() const { return host_precision != device.precision; }
};

/// By id, and so oldest first.
using ManagedBuffers = std::map<uint64_t, ManagedBuffer>;

}  // namespace memtally::pool
