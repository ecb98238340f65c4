// Who made each node of a CUDA graph. A replay launches all nodes from one line, which says nothing about
// them.
//
// A node cannot be forgotten when it is destroyed, since the records of its work come later. Some programs
// capture a new graph for every token, so the nodes that have gone unused for longest make room.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <optional>
#include <utility>

#include "collect/device/device_stats.hpp"

namespace memtally::collect {

class GraphNodes {
 public:
  void add(uint64_t node, const DeviceClient& maker) {
    if (recent_.size() == kGenerationSize) older_ = std::exchange(recent_, {});
    recent_[node] = maker;
  }

  std::optional<DeviceClient> maker_of(uint64_t node) {
    if (const auto found = recent_.find(node); found != recent_.end()) return found->second;
    const auto old = older_.extract(node);
    if (!old) return {};
    add(node, old.mapped());
    return old.mapped();
  }

 private:
  /// vLLM keeps about 70 graphs of 2,000 nodes, and each node has an executable copy.
  static constexpr size_t kGenerationSize = 400'000;

  absl::flat_hash_map<uint64_t, DeviceClient> recent_;
  absl::flat_hash_map<uint64_t, DeviceClient> older_;
};

}  // namespace memtally::collect
