#include "collect/annotations/buffer_tracker.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <span>
#include <tuple>

namespace memtally::collect {
namespace {

void sort_largest_first(std::vector<capture::BufferGroup>& groups) {
  const auto rest = [](const capture::BufferGroup& g) {
    return std::tie(g.device, g.is_view, g.name, g.dtype, g.shape, g.operation, g.pool, g.stack, g.count);
  };
  std::sort(groups.begin(), groups.end(), [&](const auto& a, const auto& b) {
    return a.bytes != b.bytes ? a.bytes > b.bytes : rest(a) < rest(b);
  });
}

}  // namespace

void BufferTracker::Buffer::describe(const auto& message) {
  if (!message.name.empty()) name = label_from(message.name);
  if (!message.dtype.empty()) dtype = label_from(message.dtype);
  if (message.has_shape && message.shape.size() <= kMaxBufferRank) {
    has_shape = true;
    shape.assign(message.shape.begin(), message.shape.end());
  }
}

void BufferTracker::on_event(const Event& event) {
  const auto key_of = [](const auto& message) { return Key(message.source, message.id); };
  switch (event.kind) {
    case wire::PoolCreated::kKind:
      return create_pool(event);
    case wire::PoolDestroyed::kKind:
      return destroy_pool(key_of(event.as<wire::PoolDestroyed>()));
    case wire::BufferCreated::kKind:
      return create_buffer(event.as<wire::BufferCreated>(), event);
    case wire::BufferDescribed::kKind: {
      const auto message = event.as<wire::BufferDescribed>();
      Buffer* buffer = buffers_.find(key_of(message));
      if (!buffer || !buffer->is_bare()) return;
      buffer->describe(message);
      if (listener_ && message.source == wire::Source::torch) listener_->on_described(message);
      return;
    }
    case wire::BufferDestroyed::kKind:
      return destroy_buffer(key_of(event.as<wire::BufferDestroyed>()));
    case wire::BufferPinned::kKind: {
      Buffer* buffer = buffers_.find(key_of(event.as<wire::BufferPinned>()));
      if (buffer && !std::exchange(buffer->is_pinned, true)) pinned_bytes_[buffer->stack] += buffer->bytes;
      return;
    }
    case wire::BufferMisused::kKind:
      ++anomalies_;
      return;
    default:  // From a newer library.
      return;
  }
}

void BufferTracker::adopt(const Event& event, uint64_t mapping_address, uint64_t mapping_bytes) {
  const auto [source, id, bytes] = event.as<wire::BufferAdopted>();
  if (buffers_.find({source, id})) return;
  if (!buffers_.find_pool({source, mapping_address}))
    add_pool({source, mapping_address}, {std::string(kMappedFilesHeap), "", mapping_bytes, 0, event.stack});
  create_buffer({.source = source, .id = id, .bytes = bytes, .pool = mapping_address, .operation = "mmap"},
                event);
}

bool BufferTracker::has_only_numbers(uint64_t address, uint64_t bytes) const {
  if (const Buffer* tensor = buffers_.find({wire::Source::torch, address})) return tensor->bytes == bytes;
  // NumPy's records, "V", may have fields that are objects.
  const Buffer* array = buffers_.find({wire::Source::numpy, address});
  return array && !array->dtype.empty() && array->dtype != "object" && array->dtype != "string" &&
         !array->dtype.starts_with('V');
}

void BufferTracker::create_pool(const Event& event) {
  const auto message = event.as<wire::PoolCreated>();
  const Key key(message.source, message.id);
  if (message.bytes > kMaxBlockBytes || buffers_.find_pool(key)) {
    ++anomalies_;
    return;
  }
  const capture::Pool pool{label_from(message.name), label_from(message.device), message.bytes, 0,
                           event.stack};
  add_pool(key, pool);
  if (!directory_) return;
  if (directory_->size() >= limits_.live_pools) directory_->clear();
  (*directory_)[key] = pool;
}

void BufferTracker::inherit_pool(const Key& key) {
  if (!is_forked_ || buffers_.find_pool(key)) return;
  if (const auto known = directory_->find(key); known != directory_->end()) add_pool(key, known->second);
}

void BufferTracker::add_pool(const Key& key, const capture::Pool& pool) {
  if (buffers_.pools().size() >= limits_.live_pools || !admits(pool.device)) {
    ++refused_;
    return;
  }
  buffers_.create_pool(key, pool.device, {totals_for(pool.name, pool.device)});
  reserve(buffers_.find_pool(key)->data, pool);
}

void BufferTracker::set_pool(const Key& key, const capture::Pool& pool) {
  auto* known = buffers_.find_pool(key);
  return known ? reserve(known->data, pool) : add_pool(key, pool);
}

void BufferTracker::reserve(LivePool& live, const capture::Pool& pool) {
  PoolTotals* totals = live.totals;
  totals->reserved_bytes += pool.reserved_bytes - std::exchange(live.bytes, pool.reserved_bytes);
  if (totals->reserved_bytes >= totals->most.reserved_bytes) {
    totals->most.reserved_bytes = totals->reserved_bytes;
    totals->most.stack = pool.stack;
  }
}

void BufferTracker::destroy_pool(const Key& key) {
  const auto* pool = buffers_.find_pool(key);
  if (!pool) return;
  pool->data.totals->reserved_bytes -= pool->data.bytes;
  buffers_.destroy_pool(key, [this](const Key& buffer) { destroy_buffer(buffer); });
}

void BufferTracker::create_buffer(const wire::BufferCreated& message, const Event& event) {
  const uint64_t block_bytes = std::max(message.bytes, message.block_bytes);
  if (block_bytes > kMaxBlockBytes) {
    ++anomalies_;
    return;
  }
  if (message.pool) inherit_pool({message.source, message.pool});
  auto* const pool = message.pool ? buffers_.find_pool({message.source, message.pool}) : nullptr;
  PoolTotals* const totals = pool ? pool->data.totals : nullptr;
  std::string device = label_from(message.device);
  if (device.empty() && (pool || message.view_of))
    device = buffers_.inherited_device(pool, {message.source, message.view_of});
  if (buffers_.alive_count() >= limits_.live_buffers || !admits(device)) {
    ++refused_;
    return;
  }

  Buffer* buffer = buffers_.create(
      {message.source, message.id}, device, pool,
      {.bytes = message.bytes, .pool = totals, .stack = event.stack, .is_view = message.is_view});
  if (!buffer) {
    ++anomalies_;
    return;
  }
  ++created_;
  buffer->describe(message);
  buffer->operation =
      label_from(message.operation.empty() ? operations_.current(event.tid) : message.operation);
  if (message.is_view) return;
  buffer->heap = totals ? totals->heap : &unpooled_heap(message.source, device);
  buffer->block = buffer->heap->record_alloc(event.stack, block_bytes, event.tid);
  if (message.is_resized) buffer->heap->join_with_last_free();
  if (listener_ && message.source == wire::Source::torch)
    listener_->on_created(message, device, buffer->operation, event.stack);
}

void BufferTracker::record_failure(const wire::BufferCreated& request, const Event& event, uint64_t now_ns) {
  if (!admits(request.device)) return;
  const auto* pool = buffers_.find_pool({request.source, request.pool});
  NamedHeap& heap =
      pool ? *pool->data.totals->heap : unpooled_heap(request.source, std::string(request.device));
  heap.record_failure(event.stack, request.bytes, now_ns);
}

void BufferTracker::destroy_buffer(const Key& key) {
  if (const Buffer* buffer = buffers_.find(key); buffer && buffer->heap)
    buffer->heap->record_free(buffer->block);
  if (buffers_.destroy(key) && listener_ && key.first == wire::Source::torch)
    listener_->on_destroyed(key.second);
}

NamedHeap& BufferTracker::unpooled_heap(wire::Source source, const std::string& device) {
  const std::string_view name = source == wire::Source::torch   ? "torch"
                                : source == wire::Source::numpy ? "numpy"
                                : source == wire::Source::ggml  ? "ggml"
                                                                : "buffers";
  NamedHeap*& heap = unpooled_[{name, device}];
  // PyTorch and NumPy call malloc for each buffer. Where a runtime gets its buffers from is not known.
  const bool is_subset = device.empty() && (source == wire::Source::torch || source == wire::Source::numpy);
  if (!heap) heap = &heaps_.create({.name = std::string(name), .device = device, .is_subset = is_subset});
  return *heap;
}

BufferTracker::PoolTotals* BufferTracker::totals_for(std::string_view name, std::string_view device) {
  std::pair key(label_from(name), std::string(device));
  if (pool_totals_.size() >= limits_.pool_names && !pool_totals_.contains(key)) {
    key.first = kOtherPools;
    ++unnamed_pools_;
  }
  const auto [entry, added] = pool_totals_.try_emplace(key);
  if (added) {
    entry->second = {.most = {key.first, key.second},
                     .heap = &heaps_.create({key.first.empty() ? "pool" : key.first, key.second})};
  }
  return &entry->second;
}

bool BufferTracker::admits(std::string_view device) {
  if (device.empty() || devices_.contains(absl::string_view(device.data(), device.size()))) return true;
  return devices_.size() < limits_.devices && devices_.emplace(device).second;
}

void BufferTracker::merge_smallest(std::vector<capture::BufferGroup>& groups) const {
  sort_largest_first(groups);
  if (groups.size() <= limits_.groups) return;
  std::map<std::pair<std::string, bool>, capture::BufferGroup> merged;
  for (const capture::BufferGroup& group : std::span(groups).subspan(limits_.groups)) {
    const auto [entry, added] = merged.try_emplace({group.device, group.is_view});
    if (added)
      entry->second = {.name = std::string(kOtherBuffers), .device = group.device, .is_view = group.is_view};
    entry->second.bytes += group.bytes;
    entry->second.count += group.count;
  }
  groups.resize(limits_.groups);
  for (auto& [key, group] : merged) groups.push_back(std::move(group));
  sort_largest_first(groups);
}

void BufferTracker::fill(capture::Process& process) const {
  struct Alike {
    const Buffer* example = nullptr;
    const std::string* device = nullptr;
    uint64_t at_peak = 0;
    uint64_t at_end = 0;
  };
  // References, so that nothing is copied for a buffer that joins a group.
  const auto likeness = [](const Buffer& b) {
    return std::tie(b.bytes, b.pool, b.stack, b.is_view, b.has_shape, b.shape, b.name, b.dtype, b.operation);
  };
  absl::flat_hash_map<std::pair<const std::string*, decltype(likeness(Buffer{}))>, Alike> groups;
  buffers_.for_each([&](const Buffer& buffer, const std::string& device, bool is_alive, bool was_at_peak) {
    Alike& alike = groups.try_emplace({&device, likeness(buffer)}, Alike{&buffer, &device}).first->second;
    alike.at_peak += was_at_peak;
    alike.at_end += is_alive;
  });

  capture::Buffers buffers{.created = created_, .anomalies = anomalies_};
  const auto list = [](std::vector<capture::BufferGroup>& into, const Alike& alike, uint64_t count) {
    if (count == 0) return;
    const Buffer& buffer = *alike.example;
    into.push_back({.bytes = buffer.bytes * count,
                    .count = count,
                    .name = buffer.name,
                    .dtype = buffer.dtype,
                    .operation = buffer.operation,
                    .pool = buffer.pool ? buffer.pool->most.name : "",
                    .device = *alike.device,
                    .is_view = buffer.is_view,
                    .stack = buffer.stack});
    if (buffer.has_shape) into.back().shape.emplace(buffer.shape.begin(), buffer.shape.end());
  };
  for (const auto& [key, alike] : groups) {
    list(buffers.at_peak, alike, alike.at_peak);
    list(buffers.at_end, alike, alike.at_end);
  }
  merge_smallest(buffers.at_peak);
  merge_smallest(buffers.at_end);

  for (const auto& [key, totals] : pool_totals_)
    buffers.pools.emplace_back(totals.most).peak_used_bytes = totals.heap->stats().peak_bytes();
  std::stable_sort(buffers.pools.begin(), buffers.pools.end(),
                   [](const auto& a, const auto& b) { return a.reserved_bytes > b.reserved_bytes; });
  for (const auto& [stack, bytes] : pinned_bytes_) buffers.pinned.push_back({stack, bytes});
  process.buffers = std::move(buffers);

  if (unnamed_pools_) {
    process.warnings.push_back(
        fmt::format("Pools have more than {} names, so {} are listed as {}: keep numbers out of them.",
                    limits_.pool_names, unnamed_pools_, kOtherPools));
  }
  if (refused_) {
    process.lost_events += refused_;
    process.warnings.push_back(fmt::format(
        "{} buffers or pools are not listed: the limits are {} live buffers, {} live pools and {} devices.",
        refused_, limits_.live_buffers, limits_.live_pools, limits_.devices));
  }
}

}  // namespace memtally::collect
