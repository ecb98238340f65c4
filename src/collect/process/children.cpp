#include "collect/process/children.hpp"

namespace memtally::collect {

void Children::consider_copies(ProcessImage& child, const ProcessState& parent, bool is_last_chance) {
  // The last measurement is the one that counts, so it may overdraw the budget.
  if (budget_.level() > (is_last_chance ? -2 : 0) && child.has_copied_more(is_last_chance))
    budget_.spend_on([&] { child.measure_copies(parent); });
}

void Children::review(std::span<ProcessImage* const> live) {
  absl::flat_hash_map<pid_t, std::vector<ProcessImage*>> by_parent;
  absl::flat_hash_set<pid_t> pids;
  for (ProcessImage* image : live) {
    by_parent[image->identity().parent_pid].push_back(image);
    pids.insert(image->identity().pid);
  }
  absl::erase_if(created_by_, [&](const auto& entry) { return !pids.contains(entry.first); });
  absl::erase_if(measured_at_, [&](const auto& entry) { return !pids.contains(entry.first.first); });

  // The child may only be a shell, so its own children count too.
  const auto private_bytes = [&](ProcessImage* child) {
    uint64_t bytes = child->files().shared_memory().value_or(SharedMemory{}).private_bytes;
    if (const auto more = by_parent.find(child->identity().pid); more != by_parent.end()) {
      for (ProcessImage* each : more->second)
        bytes += each->files().shared_memory().value_or(SharedMemory{}).private_bytes;
    }
    return bytes;
  };
  for (ProcessImage* parent : live) {
    ProcessState* state = parent->state();
    if (!state) continue;
    const pid_t pid = parent->identity().pid;
    absl::flat_hash_map<base::StackId, std::vector<ProcessImage*>> by_stack;
    if (const auto children = by_parent.find(pid); children != by_parent.end()) {
      for (ProcessImage* child : children->second) {
        const auto creator = created_by_.find(child->identity().pid);
        by_stack[creator != created_by_.end() ? creator->second : base::StackId::empty].push_back(child);
        consider_copies(*child, *state, false);
      }
    }
    BytesByStack counts;
    for (const auto& [stack, children] : by_stack) {
      counts[stack] = children.size() * Gauges::kUnit;
      // All count as the middle one, which has had time to start. If they grow, that is their own growth.
      size_t& measured = measured_at_[{pid, stack}];
      if (children.size() < std::max<size_t>(4, measured + 1 + measured / 4)) continue;
      measured = children.size();
      budget_.spend_on([&, stack = stack, middle = children[measured / 2]] {
        state->gauges().set_unit(stack, private_bytes(middle));
      });
    }
    state->gauges().set_all(capture::SeriesKind::processes, counts);
  }
}

}  // namespace memtally::collect
