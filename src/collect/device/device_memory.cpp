// DeviceTracker: allocations and frees that a driver was asked for.
#include <algorithm>
#include <utility>

#include "collect/device/device_tracker.hpp"

namespace memtally::collect {
namespace {

constexpr size_t kMaxGraphSteps = size_t{1} << 18;
constexpr size_t kMaxDriverPools = 1024;
constexpr size_t kMaxPoolsAndStreams = size_t{1} << 16;
constexpr size_t kMaxAllocatingThreads = 4096;

}  // namespace

/// A stream-ordered allocation comes from its pool's or its stream's device, whatever context is current.
wire::DeviceAllocated DeviceTracker::placed(wire::DeviceAllocated allocated) const {
  const auto source = sources_.find(allocated.source);
  if (allocated.source == 0 || source == sources_.end()) return allocated;
  if (source->second == wire::kNoDevice) {
    allocated.memory = wire::DeviceMemory::pinned;
  } else {
    allocated.device = source->second;
  }
  return allocated;
}

void DeviceTracker::on_allocated(const wire::DeviceAllocated& allocated, const DeviceClient& client) {
  if (allocated.graph != 0) return add_graph_step(allocated.graph, {allocated, client});
  const auto index = driver_device(allocated.api, allocated.device);
  if (!index) return;
  DeviceStats& stats = devices_[*index].stats;
  const uint64_t time_ns = allocated.end_ns - std::min(allocated.begin_ns, allocated.end_ns);

  const bool is_on_device = allocated.memory == wire::DeviceMemory::device;
  if (allocated.failed) {
    if (!is_on_device) return stats.refuse_on_host(allocated.memory);
    stats.add({DeviceEvent::Kind::failed_allocation, time_ns, allocated.bytes}, client);
    stats.record_refusal(client, allocated.bytes, clock_.since_start(allocated.end_ns));
    return;
  }
  if (blocks_.full()) {
    ++lost_events_;
    return;
  }
  const DeviceBlocks::Key key{allocated.api, allocated.name, allocated.id};
  // If its free has been overtaken, the block that had this key must not be in the peak beside the new one.
  blocks_.forget(key);
  DeviceBlock block{*index, allocated.memory, {allocated.bytes}, allocated.end_ns, allocated.context};
  if (is_on_device) block.allocation = stats.record_alloc(client, allocated.bytes);
  blocks_.add(key, block);
  if (!is_on_device) return stats.hold_on_host(allocated.memory, allocated.bytes);
  stats.add({DeviceEvent::Kind::allocation, time_ns, allocated.bytes}, client);
  if (recent_allocations_.size() >= kMaxAllocatingThreads) recent_allocations_.clear();
  recent_allocations_[client.tid] = {*index, allocated.bytes, allocated.begin_ns, allocated.end_ns};
}

void DeviceTracker::on_freed(const wire::DeviceFreed& freed) {
  if (freed.graph != 0)
    return add_graph_step(freed.graph, {{.api = freed.api, .name = freed.name, .id = freed.id}, {}, true});
  free_time_ns_ = freed.end_ns - std::min(freed.begin_ns, freed.end_ns);
  blocks_.release({freed.api, freed.name, freed.id}, freed.begin_ns);
  free_time_ns_ = 0;
}

void DeviceTracker::on_block_end(const DeviceBlock& block) {
  DeviceStats& stats = devices_[block.device].stats;
  const uint64_t bytes = block.allocation.bytes;
  if (block.memory != wire::DeviceMemory::device) return stats.release_on_host(block.memory, bytes);
  stats.add({DeviceEvent::Kind::free, std::exchange(free_time_ns_, 0), bytes}, {});
  stats.heap().record_free(block.allocation);
}

void DeviceTracker::on_changed(const wire::DeviceObjectChanged& changed, const Event& event) {
  using Change = wire::DeviceObjectChanged::Change;
  if ((changed.change == Change::mapped || changed.change == Change::retained) && blocks_.full()) {
    ++lost_events_;
    return;
  }
  const auto steps_of = [&](uint64_t graph) {
    const auto found = graphs_.find(graph);
    return found == graphs_.end() ? std::vector<GraphStep>() : found->second;
  };
  switch (changed.change) {
    case Change::mapped:
      return blocks_.map(changed.handle, changed.address, changed.bytes);
    case Change::unmapped:
      return blocks_.unmap(changed.address, changed.bytes);
    case Change::retained:
      return blocks_.retain(changed.handle, changed.address);
    case Change::context_destroyed:
      return blocks_.end_context(changed.handle);
    case Change::graph_copied:
      forget_graph(changed.handle);
      for (const GraphStep& step : steps_of(changed.address)) add_graph_step(changed.handle, step);
      return;
    case Change::graph_launched:
      for (GraphStep& step : steps_of(changed.handle)) {
        wire::DeviceAllocated& block = step.allocation;
        block.graph = block.begin_ns = block.end_ns = 0;
        if (step.frees) {
          blocks_.release({block.api, block.name, block.id}, UINT64_MAX);
        } else {
          on_allocated(block, step.client);
        }
      }
      return;
    case Change::graph_destroyed:
      return forget_graph(changed.handle);
    case Change::node_created:
      return graph_nodes_.add(changed.handle, client_of(event));
    case Change::node_cloned:
      if (const auto maker = graph_nodes_.maker_of(changed.address)) graph_nodes_.add(changed.handle, *maker);
      return;
    case Change::source_placed:
      // One that does not fit is taken to be on the current device, as nearly all are.
      sources_.erase(changed.handle);
      if (sources_.size() < kMaxPoolsAndStreams) sources_[changed.handle] = changed.address;
      return;
    case Change::source_destroyed:
      sources_.erase(changed.handle);
      return;
  }
}

void DeviceTracker::add_graph_step(uint64_t graph, const GraphStep& step) {
  if (!has_room(graph_steps_, kMaxGraphSteps)) return;
  graphs_[graph].push_back(step);
  ++graph_steps_;
}

void DeviceTracker::forget_graph(uint64_t graph) {
  if (const auto forgotten = graphs_.extract(graph)) graph_steps_ -= forgotten.mapped().size();
}

void DeviceTracker::on_pool_sized(const wire::DevicePoolSized& sized) {
  const auto index = driver_device(sized.api, sized.device);
  if (!index) return;
  Device& device = devices_[*index];
  device.pool_bytes.erase(sized.pool);
  if (sized.bytes != 0 && has_room(device.pool_bytes.size(), kMaxDriverPools))
    device.pool_bytes[sized.pool] = sized.bytes;
  uint64_t total = 0;
  for (const auto& [pool, bytes] : device.pool_bytes) total += bytes;
  device.pool_peak_bytes = std::max(device.pool_peak_bytes, total);
}

}  // namespace memtally::collect
