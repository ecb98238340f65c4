// The requests that a device refused, and whether the program got over them.
//
// A caching allocator meets refusals as a matter of course. PyTorch frees its cache and asks for the same
// size again, from another line of its own. XLA asks for a little less from the same line. So a refusal is
// recovered if the next request that its thread is granted has the same size or the same stack.
#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <utility>
#include <vector>

#include "capture/model/heap_model.hpp"

namespace memtally::collect {

class DeviceRefusals {
 public:
  void record_refusal(int32_t tid, const capture::FailedRequest& request);
  void record_grant(int32_t tid, base::StackId stack, uint64_t bytes);

  uint64_t recovered_count() const { return recovered_count_; }
  /// Those that stand come first. One whose thread has been granted nothing since is among them.
  std::vector<capture::FailedRequest> rows() const;

 private:
  using Rows = absl::btree_map<std::pair<bool, base::StackId>, capture::FailedRequest>;
  static void add(Rows& rows, capture::FailedRequest request);

  Rows settled_;
  absl::flat_hash_map<int32_t, std::vector<capture::FailedRequest>> open_;  ///< By thread.
  size_t open_count_ = 0;
  uint64_t recovered_count_ = 0;
};

}  // namespace memtally::collect
