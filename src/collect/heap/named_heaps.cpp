#include "collect/heap/named_heaps.hpp"

#include <absl/container/flat_hash_set.h>
#include <fmt/format.h>

namespace memtally::collect {
namespace {

/// The heap of the host, or of a device that is known by either of its names. Null if none is.
const capture::Heap* root_heap(const capture::Process& process, std::string_view device) {
  if (device.empty()) return &process.host;
  for (const capture::Heap& heap : std::span(process.named_heaps).first(process.devices.size())) {
    if (heap.name == device || heap.device == device) return &heap;
  }
  return nullptr;
}

void make_names_unique(std::vector<capture::Heap>& heaps) {
  absl::flat_hash_set<std::string> taken{std::string(capture::kHostHeap)};
  for (capture::Heap& heap : heaps) {
    const std::string wanted = heap.name;
    for (int number = 2; !taken.insert(heap.name).second; ++number)
      heap.name = fmt::format("{} #{}", wanted, number);
  }
}

}  // namespace

std::string label_from(std::string_view text) {
  constexpr size_t kMaxLabelBytes = 256;
  if (text.size() <= kMaxLabelBytes) return std::string(text);
  return std::string(text.substr(0, kMaxLabelBytes - wire::kCutMark.size())).append(wire::kCutMark);
}

NamedHeap::Block NamedHeap::record_alloc(base::StackId stack, uint64_t bytes, int32_t tid) {
  const Row row = stats().row_of(stack);
  stats().record_alloc(row, {bytes, 1}, 1);
  return {bytes, latest_[tid] = stats().totals().allocations, row, tid};
}

void NamedHeap::record_free(const Block& block) {
  uint64_t left = block.bytes;
  const auto take_from = [&](Row row, bool ends_block, bool is_temporary) {
    const Amount held = stats().live(row);
    const uint64_t bytes = std::min(left, held.bytes);
    stats().record_free(row, {bytes, std::min<uint64_t>(ends_block || bytes == held.bytes, held.blocks)},
                        is_temporary);
    left -= bytes;
  };
  if (block.number != 0) {
    lows_before_free_ = stats().lows(block.row);
    const auto latest = latest_.find(block.tid);
    const bool is_temporary = latest != latest_.end() && latest->second == block.number;
    if (is_temporary) latest_.erase(latest);
    take_from(block.row, true, is_temporary);
  }
  for (size_t row = stats().size(); left != 0 && row-- > 0;) {
    if (stats().live_bytes(static_cast<Row>(row)) != 0) take_from(static_cast<Row>(row), false, false);
  }
}

void NamedHeap::advance_time(const Moment& now) {
  lows_before_free_.reset();
  HeapProfile::advance_time(now);
  timeline_.add({now.time_ns, stats().take_high()});
}

capture::Heap NamedHeap::filled(capture::Heap heap) const {
  fill(heap);
  heap.stacks = stats().all_rows();
  heap.timeline = timeline_.points();
  return heap;
}

NamedHeap& NamedHeaps::create(capture::Heap identity) {
  NamedHeap& heap = entries_.emplace_back(Entry{std::move(identity)}).heap;
  // It has been empty since the process began, so all heaps have the same windows.
  heap.advance_time(now_);
  heap.advance_step(step_);
  return heap;
}

void NamedHeaps::advance_time(const Moment& now) {
  now_ = now;
  for (Entry& entry : entries_) entry.heap.advance_time(now);
}

void NamedHeaps::advance_step(uint64_t number) {
  step_ = number;
  for (Entry& entry : entries_) entry.heap.advance_step(number);
}

void NamedHeaps::on_event(const Event& event, uint64_t now_ns) {
  switch (event.kind) {
    case wire::HeapRegistered::kKind: {
      const auto [id, name, device, parent, replaces_arenas_of] = event.as<wire::HeapRegistered>();
      if (name.empty() || registered_.size() == kMaxRegistered || registered_.contains(id)) return;
      registered_[id] =
          &create({label_from(name), label_from(device), label_from(parent), replaces_arenas_of != 0});
      return;
    }
    case wire::HeapAllocated::kKind:
      return on_allocated(event.as<wire::HeapAllocated>(), event);
    case wire::HeapFreed::kKind: {
      const auto [id, address] = event.as<wire::HeapFreed>();
      if (const auto block = blocks_.extract(std::pair(id, address)))
        registered(id)->record_free(block.mapped());
      return;
    }
    case wire::HeapRequestFailed::kKind: {
      const auto [id, bytes] = event.as<wire::HeapRequestFailed>();
      if (NamedHeap* heap = registered(id)) heap->record_failure(event.stack, bytes, now_ns);
      return;
    }
    default:  // From a newer library.
      return;
  }
}

NamedHeap* NamedHeaps::registered(wire::HeapId id) {
  const auto found = registered_.find(id);
  lost_events_ += found == registered_.end();
  return found == registered_.end() ? nullptr : found->second;
}

void NamedHeaps::on_allocated(const wire::HeapAllocated& message, const Event& event) {
  NamedHeap* heap = registered(message.heap);
  if (!heap) return;
  if (message.bytes > kMaxBlockBytes || blocks_.size() == kMaxBlocks) {
    ++lost_events_;
    return;
  }
  const auto [block, is_new] = blocks_.try_emplace({message.heap, message.address});
  if (!is_new) {
    heap->record_free(block->second);
    ++lost_events_;  // Its free.
  }
  block->second = heap->record_alloc(event.stack, message.bytes, event.tid);
}

void NamedHeaps::fill(capture::Process& process) const {
  for (const auto& [identity, heap] : entries_) {
    if (identity.name.empty()) continue;
    capture::Heap shown = heap.filled(identity);
    const capture::Heap* root = root_heap(process, shown.device);
    // One that is larger lies elsewhere, as weights in a mapped file do.
    if (shown.parent.empty() && root && shown.name != kMappedFilesHeap &&
        (shown.is_subset || shown.totals.peak_bytes <= root->totals.peak_bytes))
      shown.parent = root->name;
    if (!shown.device.empty()) shown.name += "@" + (root ? root->name : shown.device);
    process.named_heaps.push_back(std::move(shown));
  }
  make_names_unique(process.named_heaps);
  if (lost_events_ == 0) return;
  process.lost_events += lost_events_;
  process.warnings.push_back(fmt::format(
      "{} events of named heaps were missed, malformed or beyond the limits of {} heaps and {} live "
      "blocks, so the figures of those heaps are not exact.",
      lost_events_, kMaxRegistered, kMaxBlocks));
}

}  // namespace memtally::collect
