#include "analysis/owners.hpp"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <numeric>

namespace memtally::analysis {

std::vector<Owner> owners(const Stacks& stacks, const std::vector<std::span<const StackValue>>& columns,
                          size_t depth) {
  const size_t width = columns.size();
  Sites sites(stacks, depth);
  absl::flat_hash_map<uint64_t, uint32_t> by_key;
  std::vector<StackValue> heaviest;
  std::vector<uint64_t> sums;  // A row of `width` for each owner.
  for (size_t column = 0; column < width; ++column) {
    for (const StackValue& entry : columns[column]) {
      const auto [known, is_new] = by_key.try_emplace(sites.key(entry.stack), heaviest.size());
      if (is_new) {
        heaviest.push_back({entry.stack});
        sums.resize(sums.size() + width);
      }
      sums[known->second * width + column] += entry.value;
      if (column == 0 && entry.value > heaviest[known->second].value) heaviest[known->second] = entry;
    }
  }

  const auto row = [&](size_t owner) { return std::span(sums).subspan(owner * width, width); };
  std::vector<uint32_t> order(heaviest.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(
      order, [&](uint32_t a, uint32_t b) { return std::ranges::lexicographical_compare(row(b), row(a)); });
  std::vector<Owner> found;
  found.reserve(order.size());
  for (const uint32_t owner : order) {
    const StackId stack = heaviest[owner].stack;
    found.push_back({sites.site(stack), stack, {row(owner).begin(), row(owner).end()}});
  }
  return found;
}

std::vector<Owner> owners(const Selection& selection, Metric metric, size_t depth) {
  return owners(selection.job.stacks, {stack_values(selection, metric)}, depth);
}

uint64_t memory_weight(const Owner& owner) {
  const auto& values = owner.values;
  return values[kResident] + values[kAtPeak] - std::min(values[kAtPeak], values[kRequested]);
}

std::vector<Owner> peak_owners(const Job& job, const Process& process, size_t depth) {
  const Selection selection(job, process);
  std::vector<StackValue> requested;
  if (process.peak_picture) {
    for (const auto& row : process.peak_picture->stacks)
      requested.push_back({row.stack, row.requested_bytes});
  }
  auto found = owners(
      job.stacks,
      {stack_values(selection, Metric::peak), stack_values(selection, Metric::resident), requested}, depth);
  if (!std::ranges::is_sorted(found, std::greater{}, memory_weight)) {
    std::ranges::stable_sort(found, std::greater{}, memory_weight);
  }
  return found;
}

std::vector<uint64_t> summed_values(std::span<const Owner> owners) {
  std::vector<uint64_t> sums(owners.front().values.size());
  for (const Owner& owner : owners) std::ranges::transform(sums, owner.values, sums.begin(), std::plus{});
  return sums;
}

}  // namespace memtally::analysis
