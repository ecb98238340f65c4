// The blocks that are live in OpenCL and CUDA, and the rules by which they end. Every block that is added is
// reported as ended at most once.
#pragma once

#include <absl/container/btree_map.h>

#include <functional>
#include <memory>
#include <tuple>

#include "collect/heap/named_heaps.hpp"
#include "wire/device_events.hpp"

namespace memtally::collect {

struct DeviceBlock {
  size_t device = 0;
  wire::DeviceMemory memory{};
  NamedHeap::Block allocation;  ///< For memory on the host, only its size.
  uint64_t born_ns = 0;
  uint64_t context = 0;
};

class DeviceBlocks {
 public:
  using Key = std::tuple<wire::DeviceApi, wire::BlockName, uint64_t>;

  explicit DeviceBlocks(std::function<void(const DeviceBlock&)> on_end) : on_end_(std::move(on_end)) {}

  /// Nothing more should be added or mapped.
  bool full() const;

  /// Ends the block that still has this key, if any. A free is reported after the real call, so another
  /// thread's allocation of the same address can overtake it.
  void forget(const Key& key);
  /// The key must be free.
  void add(const Key& key, const DeviceBlock& block) {
    names_[key] = {std::make_shared<DeviceBlock>(block), 1};
  }
  /// Drops one reference, unless the block was born after `called_ns`.
  void release(const Key& key, uint64_t called_ns);
  void end_context(uint64_t context);

  /// Whether `address` lies in a block that is named by its address.
  bool holds(wire::DeviceApi api, uint64_t address) const;

  void map(uint64_t handle, uint64_t address, uint64_t bytes);
  void unmap(uint64_t address, uint64_t bytes);
  void retain(uint64_t handle, uint64_t address);

 private:
  /// Each name and each mapping of a block holds one.
  using Hold = std::shared_ptr<const DeviceBlock>;
  struct Name {
    Hold block;
    uint64_t references = 0;
  };
  struct Mapping {
    Hold block;
    uint64_t bytes = 0;
  };

  void let_go(Hold& hold);

  std::function<void(const DeviceBlock&)> on_end_;
  absl::btree_map<Key, Name> names_;
  absl::btree_map<uint64_t, Mapping> mappings_;
};

}  // namespace memtally::collect
