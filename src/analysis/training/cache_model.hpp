// Replays the first few steps of a run through a model of PyTorch's CUDA allocator, with its default
// settings.
//
// Tensors that add up to less than a GPU may still not fit. The optimizer's state, for one, is made after the
// first backward pass, inside the large blocks that the activations have just left. Those segments can then
// never be given back, and the next step's largest tensors no longer fit in them.
#pragma once

#include <optional>
#include <span>

#include "capture/model/role_model.hpp"

namespace memtally::analysis {

struct CacheSettings {
  bool is_expandable = false;
  uint64_t limit_bytes = UINT64_MAX;  ///< The most that the cache can have of the GPU.
};

/// The most that the cache reserves, or nothing if it runs out of memory. `bytes` has the size of each of the
/// step's tensors. With expandable segments it is the least that will do.
std::optional<uint64_t> replay_in_cache(std::span<const capture::StepTensor> step,
                                        std::span<const uint64_t> bytes, CacheSettings settings);

}  // namespace memtally::analysis
