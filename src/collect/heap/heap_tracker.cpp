#include "collect/heap/heap_tracker.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "wire/sampling.hpp"

namespace memtally::collect {
namespace {

constexpr uint64_t ns_of_ms(uint64_t ms) { return ms * 1'000'000; }

}  // namespace

void HeapTracker::begin_resize(Thread& thread, uint64_t address, bool has_skipped) {
  fail_resize(thread);
  thread.is_resizing_latest = thread.latest.address == address;
  thread.resizing =
      thread.is_resizing_latest ? std::exchange(thread.latest, {}) : take(address, thread.is_resizing_latest);
  thread.is_resizing_latest &= !has_skipped;
}

void HeapTracker::end_resize(Thread& thread, uint64_t address, uint64_t bytes, Row row) {
  const Block old = std::exchange(thread.resizing, {});
  if (!old.address) {
    if (address) allocate(thread, address, bytes, row);
    return;
  }
  if (old.bytes >= kTracedBytes) trace(old);
  if (!address) return stats_.record_free(old.row, amount_of(old.bytes), thread.is_resizing_latest);
  const uint64_t calls = hold(thread, {address, bytes, row, now_ms_});
  stats_.as_one_step(old.row, [&] {
    stats_.record_free(old.row, amount_of(old.bytes), thread.is_resizing_latest);
    stats_.record_alloc(row, amount_of(bytes), calls);
  });
}

void HeapTracker::fail_resize(Thread& thread) {
  if (thread.resizing.address && thread.is_resizing_latest && !thread.latest.address)
    std::swap(thread.latest, thread.resizing);
  store(thread.resizing);
}

void HeapTracker::count_other_allocation(Thread& thread, uint64_t bytes) {
  store(thread.latest);
  ++thread.allocations;
  thread.allocated_bytes += bytes;
}

void HeapTracker::restart(Thread& thread) {
  store(thread.latest);
  store(thread.resizing);
}

Block HeapTracker::take(uint64_t address, bool& is_latest) {
  if (const Block block = table_.remove(address); block.address) return block;
  for (Thread& other : threads_) {
    if (other.latest.address != address) continue;
    // While sampling, nothing says what that thread has allocated since.
    is_latest = !is_sampled();
    return std::exchange(other.latest, {});
  }
  return {};
}

Block HeapTracker::release_slowly(uint64_t address, bool has_skipped) {
  bool is_latest = false;
  const Block block = take(address, is_latest);
  if (block.address) record_free(block, is_latest && !has_skipped);
  return block;
}

void HeapTracker::store_slowly(const Block& block) {
  const Block unseen = table_.insert(block);
  if (!unseen.address) return;
  stats_.record_free(unseen.row, amount_of(unseen.bytes), false);
  ++unseen_releases_;
}

void HeapTracker::note_arena(uint64_t arena) {
  recent_arenas_[arena % recent_arenas_.size()] = arena + 1;
  arenas_.insert(arena);
}

void HeapTracker::trace(const Block& block) {
  traced_.offer({stats_.stack_of(block.row), block.bytes, ns_of_ms(block.allocated_ms), ns_of_ms(now_ms_)});
}

Amount HeapTracker::sampled_amount(uint64_t bytes) const {
  if (wire::is_always_recorded(bytes, sample_bytes_)) return {bytes, 1};
  const double weight = wire::sample_weight(bytes, sample_bytes_);
  return {static_cast<uint64_t>(std::llround(weight * static_cast<double>(bytes))),
          static_cast<uint64_t>(std::llround(weight))};
}

uint64_t HeapTracker::sampled_calls(uint64_t bytes) {
  // Carrying the fraction on keeps the sum unbiased, where rounding each weight would not.
  call_fraction_ += wire::sample_weight(bytes, sample_bytes_);
  const double whole = std::floor(call_fraction_);
  call_fraction_ -= whole;
  return static_cast<uint64_t>(whole);
}

void HeapTracker::fill(capture::Process& process) const {
  auto traced = traced_;
  for_each_loose_block([&](const Block& block) {
    if (block.bytes >= kTracedBytes)
      traced.offer({stats_.stack_of(block.row), block.bytes, ns_of_ms(block.allocated_ms)});
  });
  process.trace.large_blocks = traced.items();
  std::ranges::stable_sort(process.trace.large_blocks, {}, &capture::LargeBlock::allocated_ns);
  process.trace.dropped_large_blocks = traced.dropped();

  if (unseen_releases_ == 0) return;
  process.lost_events += unseen_releases_;
  process.warnings.push_back(fmt::format(
      "{} blocks were freed by a way that memtally does not see, such as an allocator's "
      "private functions. Each counted as live until its address was used again, so the peak and the "
      "leaks may be too high.",
      unseen_releases_));
}

}  // namespace memtally::collect
