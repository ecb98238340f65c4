// The finding for a framework that takes a fixed share of a device when it starts. The device's peak is then
// that share, whatever the program needs.
#include <fmt/core.h>

#include <algorithm>

#include "analysis/findings/rules.hpp"

namespace memtally::analysis::rules {
namespace {

struct Preallocator {
  bool (*is_frame)(const Symbol&);
  bool takes_one_block;  ///< Told to grow instead, it takes many.
  std::string_view evidence;
  std::string_view remedy;
};

bool mentions(std::string_view text, std::string_view part) { return text.find(part) != text.npos; }

constexpr Preallocator kPreallocators[] = {
    {[](const Symbol& frame) {
       return mentions(frame.module, "/jax_plugins/") || mentions(frame.module, "/jaxlib/");
     },
     true, "one block that JAX took. By default it takes 75% of the device, whatever the program needs",
     "To see what the program needs, record it with XLA_PYTHON_CLIENT_PREALLOCATE=false, or for each array "
     "with "
     "XLA_PYTHON_CLIENT_ALLOCATOR=platform."},
    {[](const Symbol& frame) { return mentions(frame.module, "/libtensorflow_"); }, true,
     "one block that TensorFlow took. By default it takes nearly all of the device, whatever the program "
     "needs",
     "To see what the program needs, record it with TF_FORCE_GPU_ALLOW_GROWTH=true."},
    {[](const Symbol& frame) {
       return mentions(frame.file, "/vllm/") && mentions(frame.function, "kv_cache");
     },
     false, "vLLM's KV cache. By default that fills whatever the model leaves of vLLM's share of the device",
     "The peak follows --gpu-memory-utilization. To see what the model needs, compare the other owners."},
};

}  // namespace

Found preallocated(const Selection& one, const Process& /*process*/, const Heap& heap) {
  // A heap inside the device's would only say the same again.
  if (heap.device.empty() || !heap.parent.empty()) return {};
  for (const Preallocator& framework : kPreallocators) {
    uint64_t bytes = 0;
    for (const auto& [stack, totals] : heap.stacks) {
      if (totals.peak_bytes == 0 || (framework.takes_one_block && totals.allocations != 1)) continue;
      bool is_its = false;
      one.job.stacks.walk_outwards(
          stack, [&](const Symbol& frame) { return !(is_its = framework.is_frame(frame)); });
      if (is_its)
        bytes = framework.takes_one_block ? std::max(bytes, totals.peak_bytes) : bytes + totals.peak_bytes;
    }
    // A pool that grows by doubling has just over half in its last block.
    const uint64_t peak = heap.totals.peak_bytes;
    if (!is_notable(bytes, peak) || (framework.takes_one_block && bytes < peak / 4 * 3)) continue;
    return Finding{"preallocated",
                   fmt::format("Of the peak of {} on {}, {} is {}.", bytes_text(peak), heap.device,
                               bytes_text(bytes), framework.evidence),
                   std::string(framework.remedy), bytes};
  }
  return {};
}

}  // namespace memtally::analysis::rules
