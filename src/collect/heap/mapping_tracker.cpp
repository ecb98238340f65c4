#include "collect/heap/mapping_tracker.hpp"

#include "collect/process/proc_files.hpp"

namespace memtally::collect {
namespace {

bool is_real_range(uint64_t address, uint64_t bytes) {
  return bytes != 0 && (address | bytes) < kAddressLimit;
}

}  // namespace

MappingTracker::Range* MappingTracker::find(uint64_t address) {
  auto after = ranges_.upper_bound(address);
  if (after == ranges_.begin()) return nullptr;
  Range& range = (--after)->second;
  return address < range.end ? &range : nullptr;
}

void MappingTracker::split_at(uint64_t address) {
  Range* range = find(address);
  if (!range || range->begin == address) return;
  range->allocation_number = 0;
  Range upper = *range;
  upper.begin = range->end = address;
  if (upper.is_counted()) stats_.add_block(upper.row);
  ranges_.emplace(address, upper);
}

std::vector<MappingTracker::Range> MappingTracker::take(uint64_t address, uint64_t bytes) {
  if (!is_real_range(address, bytes)) return {};
  const uint64_t end = page_ceiling(address + bytes);
  split_at(address);
  split_at(end);
  std::vector<Range> taken;
  for (auto at = ranges_.lower_bound(address); at != ranges_.end() && at->first < end;
       at = ranges_.erase(at)) {
    taken.push_back(at->second);
  }
  return taken;
}

void MappingTracker::release(const Range& range) {
  if (range.kind == wire::MappingKind::inner_arena) arena_bytes_[range.row] -= range.bytes();
  if (range.segment != 0 && (segment_bytes_[range.segment] -= range.bytes()) == 0) {
    segment_bytes_.erase(range.segment);
    unmapped_segments_.push_back(range.segment);
  }
  if (!range.is_counted()) return;
  const bool is_temporary =
      range.allocation_number != 0 && range.allocation_number == heap_.thread(range.thread).allocations;
  stats_.record_free(range.row, {range.bytes(), 1}, is_temporary);
}

void MappingTracker::open(Range& range, Caller caller, bool is_new_call) {
  if (range.kind == wire::MappingKind::inner_arena) arena_bytes_[range.row] += range.bytes();
  if (range.segment != 0) segment_bytes_[range.segment] += range.bytes();
  if (!range.is_counted()) return;
  HeapTracker::Thread& thread = heap_.thread(caller.thread);
  if (is_new_call) heap_.count_other_allocation(thread, range.bytes());
  range.row = caller.row;
  range.thread = caller.thread;
  range.allocation_number = is_new_call ? thread.allocations : 0;
  stats_.record_alloc(range.row, {range.bytes(), 1}, is_new_call);
}

void MappingTracker::on(const wire::Mapped& event, Caller caller) {
  if (!is_real_range(event.address, event.bytes) || event.kind > wire::MappingKind::inner_arena) return;
  on(wire::Unmapped{event.address, event.bytes});
  Range range{event.address, event.address + event.bytes, event.kind, event.is_accessible, caller.row};
  range.segment = event.segment;
  open(range, caller, true);
  ranges_.emplace(range.begin, range);
}

void MappingTracker::on(const wire::Unmapped& event) {
  for (const Range& range : take(event.address, event.bytes)) release(range);
}

void MappingTracker::on(const wire::Protected& event, Caller caller) {
  if (!is_real_range(event.address, event.bytes)) return;
  const uint64_t end = page_ceiling(event.address + event.bytes);
  for (const uint64_t edge : {event.address, end}) {
    const Range* range = find(edge);
    if (range && range->is_accessible != event.is_accessible) split_at(edge);
  }
  bool is_new_call = true;
  for (auto at = ranges_.lower_bound(event.address); at != ranges_.end() && at->first < end; ++at) {
    Range& range = at->second;
    if (range.is_accessible == event.is_accessible) continue;
    release(range);
    range.is_accessible = event.is_accessible;
    open(range, caller, is_new_call);
    is_new_call &= !range.is_counted();
  }
}

void MappingTracker::on(const wire::RemapBegin& event, Caller caller) {
  on(wire::RemapEnd{.succeeded = false}, caller);
  Remap remap;
  if (const Range* source = find(event.address)) remap.source = *source;
  if (!event.keeps_old) remap.taken = take(event.address, event.bytes);
  remaps_[caller.thread] = std::move(remap);
}

void MappingTracker::on(const wire::RemapEnd& event, Caller caller) {
  const auto entry = remaps_.extract(caller.thread);
  if (!entry) return;
  const Remap& remap = entry.mapped();
  if (!event.succeeded) {
    for (const Range& range : remap.taken) {
      on(wire::Unmapped{range.begin, range.bytes()});
      ranges_.emplace(range.begin, range);
    }
    return;
  }
  stats_.as_one_step(remap.source ? remap.source->row : caller.row, [&] {
    for (const Range& range : remap.taken) release(range);
    on(wire::Unmapped{event.address, event.bytes});
    if (!remap.source) return;
    const Range& source = *remap.source;
    if (source.kind == wire::MappingKind::inner_arena) caller.row = source.row;
    on(wire::Mapped{event.address, event.bytes, source.kind, source.is_accessible, source.segment}, caller);
  });
}

}  // namespace memtally::collect
