// The findings about calls that cost more than they need to.
#include <fmt/core.h>

#include <algorithm>

#include "analysis/findings/rules.hpp"
#include "analysis/stacks/owners.hpp"
#include "analysis/work/devices.hpp"

namespace memtally::analysis::rules {
namespace {

// Less than these is not worth a person's time.
constexpr uint64_t kNotableTemporaries = 100'000;
constexpr uint64_t kNotableTransferNs = 10'000'000;
constexpr uint64_t kNotableCopies = 1000;
constexpr uint64_t kTinyCopyBytes = 16 << 10;

}  // namespace

Found temporaries(const Selection& one, const Process& /*process*/, const Heap& heap) {
  const uint64_t least = std::max(kNotableTemporaries, heap.totals.allocations / 4);
  // Handing out short-lived blocks cheaply is what a pool is for.
  if (heap.totals.temporary < least || !heap.is_host()) return {};
  const auto all = owners(one, StackMetric::temporary);
  if (all.empty() || all[0].values[0] < least) return {};
  // The user has no say in how Python or an installed program allocates.
  const Symbol& frame = *all[0].site.frames[0];
  if (frame.kind == capture::FrameKind::python || frame.role != Role::user) return {};
  const uint64_t count = all[0].values[0];
  return Finding{
      "temporaries",
      fmt::format("{} makes {}{} blocks that it frees at once: {} of all allocations.", all[0].site.head(),
                  about(one), count_text(count), share_text(count, heap.totals.allocations)),
      "Allocate once outside the loop and reuse the block.", count};
}

Found buffer_misuse(const Job& /*job*/, const Process& process) {
  const uint64_t count = process.buffers.anomalies;
  if (count == 0) return {};
  return Finding{
      "buffer-misuse",
      fmt::format(
          "Buffers were misused {}: created twice, destroyed twice or while still referenced, or named by "
          "an unknown id. The figures of tensors and pools may be off.",
          count == 1 ? "once" : count_text(count, "time")),
      "In the program, BufferLog::anomalies() lists each misuse with its stack.", count};
}

Found transfers_dominate(const Job& job, const capture::Device& device) {
  Traffic sum;
  for (const Traffic& traffic : traffic_of(device)) {
    if (!traffic.crosses_bus) continue;
    sum.time_ns += traffic.time_ns;
    sum.bytes += traffic.bytes;
  }
  const uint64_t computing = kernel_time_ns(device);
  if (computing == 0 || sum.time_ns < std::max(computing, kNotableTransferNs)) return {};
  const auto movers = owners(job.stacks, {device_values(device, &capture::DeviceStack::transferred_bytes)});
  // A stack's figure includes its copies within the device.
  const uint64_t bytes_within = device_counter(device, "device_copy_bytes").value_or(0);
  const bool is_known = !movers.empty() && movers[0].values[0] > 2 * bytes_within;
  return Finding{"transfers-dominate",
                 fmt::format("{} spends {} copying {} and only {} computing{}.", device.name,
                             duration_text(sum.time_ns), bytes_text(sum.bytes), duration_text(computing),
                             is_known ? "; most is copied by " + movers[0].site.text() : ""),
                 "Keep data on the device between kernels, and copy back only the results.", sum.time_ns};
}

Found tiny_copies(const Job& job, const capture::Device& device) {
  std::vector<StackValue> counts;
  std::vector<StackValue> sizes;
  for (const capture::DeviceStack& row : device.stacks) {
    if (row.transfers == 0 || row.transferred_bytes / row.transfers >= kTinyCopyBytes) continue;
    counts.push_back({row.stack, row.transfers});
    sizes.push_back({row.stack, row.transferred_bytes});
  }
  const uint64_t count = total_of(counts);
  if (count < kNotableCopies) return {};
  return Finding{
      "tiny-copies",
      fmt::format("{} copies to, from or within {} average only {}; most come from {}.", count_text(count),
                  device.name, bytes_text(static_cast<double>(total_of(sizes)) / static_cast<double>(count)),
                  owners(job.stacks, {counts})[0].site.text()),
      "Each copy has a fixed cost: gather them into one buffer and copy that.", count};
}

}  // namespace memtally::analysis::rules
