#include "analysis/owners.hpp"

#include <absl/container/flat_hash_map.h>

#include <algorithm>

namespace memtally::analysis {

template <class Hash>
Hash AbslHashValue(Hash hash, const Site& site) {
  return Hash::combine(std::move(hash), site.frames, site.via);
}

std::vector<Owner> owners(const Stacks& stacks, const std::vector<std::span<const StackValue>>& columns,
                          size_t depth) {
  std::vector<Owner> found;
  std::vector<uint64_t> heaviest;
  absl::flat_hash_map<Site, size_t> by_site;
  absl::flat_hash_map<StackId, size_t> by_stack;
  for (size_t column = 0; column < columns.size(); ++column) {
    for (const StackValue& entry : columns[column]) {
      const auto [known, is_new_stack] = by_stack.try_emplace(entry.stack);
      if (is_new_stack) {
        const auto [site, is_new] = by_site.try_emplace(site_of(stacks, entry.stack, depth), found.size());
        if (is_new) {
          found.push_back({site->first, entry.stack, std::vector<uint64_t>(columns.size())});
          heaviest.push_back(0);
        }
        known->second = site->second;
      }
      Owner& owner = found[known->second];
      owner.values[column] += entry.value;
      if (column == 0 && entry.value > heaviest[known->second]) {
        heaviest[known->second] = entry.value;
        owner.stack = entry.stack;
      }
    }
  }
  std::ranges::stable_sort(found, std::greater{}, &Owner::values);
  return found;
}

std::vector<Owner> owners(const Selection& selection, Metric metric, size_t depth) {
  return owners(selection.job.stacks, {stack_values(selection, metric)}, depth);
}

std::vector<Owner> peak_owners(const Job& job, const Process& process, size_t depth) {
  const Selection selection(job, process);
  auto found = owners(
      job.stacks, {stack_values(selection, Metric::peak), stack_values(selection, Metric::resident)}, depth);
  std::ranges::stable_sort(found, std::greater{},
                           [](const Owner& owner) { return std::ranges::max(owner.values); });
  return found;
}

std::vector<uint64_t> summed_values(std::span<const Owner> owners) {
  std::vector<uint64_t> sums(owners.front().values.size());
  for (const Owner& owner : owners) std::ranges::transform(sums, owner.values, sums.begin(), std::plus{});
  return sums;
}

}  // namespace memtally::analysis
