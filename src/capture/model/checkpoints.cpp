#include "capture/model/checkpoints.hpp"

#include <absl/container/btree_map.h>
#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <utility>

namespace memtally::capture {
namespace {

void add_change(Checkpoint& point, uint64_t stack, int64_t change) {
  if (change == 0) return;
  point.stack_ids.push_back(stack);
  point.changes.push_back(change);
}

void merge_checkpoints(Checkpoint& earlier, const Checkpoint& later) {
  absl::btree_map<uint64_t, int64_t> sums;
  for (const Checkpoint* point : {&std::as_const(earlier), &later}) {
    for (size_t i = 0; i < point->changes.size(); ++i) sums[point->stack_ids[i]] += point->changes[i];
  }
  earlier = {later.position, later.live_bytes, std::max(earlier.high_bytes, later.high_bytes),
             later.allocations, later.allocated_bytes};
  for (const auto& [stack, change] : sums) add_change(earlier, stack, change);
}

}  // namespace

void Checkpoints::add(Checkpoint point) {
  if (!points.empty() && (point.position - 1) / width <= (points.back().position - 1) / width) {
    merge_checkpoints(points.back(), point);
  } else {
    points.push_back(std::move(point));
  }
}

void Checkpoints::widen() {
  width *= 2;
  for (Checkpoint& point : std::exchange(points, {})) add(std::move(point));
}

void Checkpoints::raise_floor(uint64_t bytes) {
  floor_bytes = std::max(floor_bytes, bytes);
  const auto counted = [&](int64_t live) { return static_cast<uint64_t>(live) < floor_bytes ? 0 : live; };
  absl::flat_hash_map<uint64_t, int64_t> levels;
  for (Checkpoint& point : points) {
    const std::vector<uint64_t> stack_ids = std::exchange(point.stack_ids, {});
    const std::vector<int64_t> changes = std::exchange(point.changes, {});
    for (size_t i = 0; i < changes.size(); ++i) {
      int64_t& level = levels[stack_ids[i]];
      add_change(point, stack_ids[i], counted(level + changes[i]) - counted(level));
      level += changes[i];
    }
  }
}

size_t Checkpoints::change_count() const {
  size_t count = 0;
  for (const Checkpoint& point : points) count += point.changes.size();
  return count;
}

}  // namespace memtally::capture
