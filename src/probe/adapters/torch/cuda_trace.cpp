#include "probe/adapters/torch/cuda_trace.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <utility>

#include "probe/adapters/torch/local_symbols.hpp"
#include "probe/runtime/emit.hpp"
#include "probe/runtime/imports/field.hpp"
#include "wire/torch_events.hpp"

namespace memtally::probe::torch {
namespace {

using Action = TraceEntry::Action;

/// libstdc++'s std::function, for a function without state.
struct Tracker {
  void* state[2];
  bool (*manage)(void* to, const void* from, int operation);
  void (*invoke)(const void* state, const TraceEntry& entry);
};

void (*real_start_allocator)(void* allocator, int devices);
void (*attach_tracker)(void* allocator, Tracker* tracker);
bool entries_have_pools;  ///< Older releases have the time there.

constinit thread_local TraceEntry last_entry{};

void report_segment(const TraceEntry& entry) {
  const auto pool = [&](size_t word) {
    return entries_have_pools ? imports::field<uint64_t>(&entry, sizeof entry + word * sizeof(uint64_t)) : 0;
  };
  send(wire::CacheSegment{
      .device = entry.device,
      .address = entry.address,
      .bytes = entry.bytes,
      .is_added = entry.action == Action::segment_alloc || entry.action == Action::segment_map,
      .is_expandable = entry.action >= Action::segment_map,
      .stream = entry.stream,
      .graph_pool = pool(0),
      .user_pool = pool(1),
      .knows_pool = entries_have_pools});
}

void on_trace_entry(const void*, const TraceEntry& entry) {
  if (entry.action >= Action::segment_alloc && entry.action <= Action::segment_unmap) {
    report_segment(entry);
  } else if (entry.action == Action::free_completed &&
             (last_entry.action != Action::free_requested || last_entry.address != entry.address)) {
    send(wire::CacheWaitEnded{entry.device, entry.address});
  } else if (entry.action <= Action::free_completed || entry.action == Action::out_of_memory) {
    last_entry = entry;
  }
}

/// A tracker goes to the allocators of the devices, which exist only after this call. None can be removed.
void start_allocator(void* allocator, int devices) {
  static constinit std::atomic<bool> is_attached;
  real_start_allocator(allocator, devices);
  if (devices <= 0 || is_attached.exchange(true)) return;
  const ScopedIgnoreAllocations ignored;
  Tracker tracker{{}, [](void*, const void*, int) { return false; }, on_trace_entry};
  attach_tracker(allocator, &tracker);
}

}  // namespace

// The function that attaches a tracker is virtual and not exported, and its slot moves between releases.
void follow_trace(const imports::LoadedModule& module) {
  constexpr std::string_view kMethod = "_ZN3c104cuda20CUDACachingAllocator6Native22NativeCachingAllocator";
  std::array symbols = {
      LocalSymbol{"_ZTVN3c104cuda20CUDACachingAllocator6Native22NativeCachingAllocatorE"},
      LocalSymbol{"_ZN3c104cuda20CUDACachingAllocator6Native22NativeCachingAllocator4initEi"},
      LocalSymbol{kMethod, "Allocator27attachAllocatorTraceTrackerESt8functionIFvRK"},
      LocalSymbol{"_ZN3c104cuda20CUDACachingAllocator6Native22DeviceCachingAllocator12record_traceE",
                  "St4pairIyyE"}};
  find_local_symbols(module, symbols);
  const auto& [table, start, attach, with_pools] = symbols;
  if (!table.address || module.extent().readable_bytes(table.address) < table.bytes) return;
  const std::span slots(reinterpret_cast<uintptr_t*>(table.address), table.bytes / sizeof(uintptr_t));
  const auto start_slot = std::ranges::find(slots, start.address);
  if (!start.address || !attach.address || start_slot == slots.end() ||
      !std::ranges::count(slots, attach.address))
    return;
  entries_have_pools = with_pools.address != 0;
  real_start_allocator = reinterpret_cast<decltype(real_start_allocator)>(start.address);
  attach_tracker = reinterpret_cast<decltype(attach_tracker)>(attach.address);
  module.rebind(reinterpret_cast<void**>(&*start_slot), reinterpret_cast<void*>(&start_allocator));
}

TraceEntry take_trace_entry() { return std::exchange(last_entry, {}); }

}  // namespace memtally::probe::torch
