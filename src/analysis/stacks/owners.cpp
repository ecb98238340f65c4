#include "analysis/stacks/owners.hpp"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <limits>
#include <numeric>

namespace memtally::analysis {
namespace {

constexpr size_t kAllRows = std::numeric_limits<size_t>::max();

/// The columns, summed by site.
struct SiteSums {
  size_t width = 0;
  std::vector<StackValue> heaviest;
  std::vector<uint64_t> sums;  ///< A row of `width` for each site.

  std::span<const uint64_t> row(size_t site) const { return std::span(sums).subspan(site * width, width); }
};

SiteSums sum_by_site(Sites& sites, const Columns& columns) {
  SiteSums all{columns.size()};
  absl::flat_hash_map<uint64_t, uint32_t> by_key;
  std::vector<uint64_t> keys;
  for (size_t column = 0; column < all.width; ++column) {
    keys.clear();
    for (const StackValue& entry : columns[column]) keys.push_back(sites.key(entry.stack));
    by_key.reserve(keys.size());
    for (size_t i = 0; i < keys.size(); ++i) {
      // With a million sites, every look-up would wait for memory.
      constexpr size_t kAhead = 16;
      if (i + kAhead < keys.size()) by_key.prefetch(keys[i + kAhead]);
      const StackValue& entry = columns[column][i];
      const auto [known, is_new] = by_key.try_emplace(keys[i], all.heaviest.size());
      if (is_new) {
        all.heaviest.push_back({entry.stack});
        all.sums.resize(all.sums.size() + all.width);
      }
      all.sums[known->second * all.width + column] += entry.value;
      if (column == 0 && entry.value > all.heaviest[known->second].value) all.heaviest[known->second] = entry;
    }
  }
  return all;
}

/// Marks the sites that are among the `most` largest of any column.
std::vector<bool> leading_sites(const SiteSums& all, size_t most) {
  const size_t count = all.heaviest.size();
  std::vector<bool> leads(count, count <= most);
  std::vector<uint32_t> order(count <= most ? 0 : count);
  for (size_t column = 0; column < all.width && !order.empty(); ++column) {
    std::iota(order.begin(), order.end(), 0);
    std::ranges::partial_sort(order, order.begin() + static_cast<ptrdiff_t>(most), std::greater{},
                              [&](uint32_t site) { return std::pair(all.row(site)[column], ~site); });
    for (const uint32_t site : std::span(order).first(most)) leads[site] = true;
  }
  return leads;
}

}  // namespace

Leaders leaders(const Stacks& stacks, const Columns& columns, size_t rows, size_t depth) {
  // Far more than are shown, since a caller may order them by a mix of columns.
  constexpr size_t kMinKept = 1000;
  Sites sites(stacks, depth);
  const SiteSums all = sum_by_site(sites, columns);
  const std::vector<bool> leads = leading_sites(all, std::max(rows, kMinKept));

  Leaders found{.other_values = std::vector<uint64_t>(all.width)};
  std::vector<uint32_t> order;
  for (uint32_t site = 0; site < leads.size(); ++site) {
    if (leads[site]) {
      order.push_back(site);
    } else {
      ++found.other_count;
      std::ranges::transform(found.other_values, all.row(site), found.other_values.begin(), std::plus{});
    }
  }
  std::ranges::stable_sort(order, [&](uint32_t a, uint32_t b) {
    return std::ranges::lexicographical_compare(all.row(b), all.row(a));
  });
  found.owners.reserve(order.size());
  for (const uint32_t site : order) {
    const StackId stack = all.heaviest[site].stack;
    found.owners.push_back({sites.site(stack), stack, {all.row(site).begin(), all.row(site).end()}});
  }
  return found;
}

std::vector<uint64_t> Leaders::values_after(size_t shown) const {
  std::vector<uint64_t> sums = other_values;
  for (const Owner& owner : std::span(owners).subspan(shown)) {
    std::ranges::transform(sums, owner.values, sums.begin(), std::plus{});
  }
  return sums;
}

std::vector<Owner> owners(const Stacks& stacks, const Columns& columns, size_t depth) {
  return leaders(stacks, columns, kAllRows, depth).owners;
}

std::vector<Owner> owners(const Selection& selection, StackMetric metric, size_t depth) {
  return owners(selection.job.stacks, {stack_values(selection, metric)}, depth);
}

uint64_t memory_weight(const Owner& owner) {
  const auto& values = owner.values;
  return values[kResident] + values[kAtPeak] - std::min(values[kAtPeak], values[kRequested]);
}

Leaders peak_leaders(const Selection& selection, size_t rows, size_t depth) {
  std::vector<StackValue> resident, requested;
  if (const auto& snapshot = selection.processes[0]->peak_snapshot; snapshot && selection.is_of_host()) {
    resident = stack_values(selection, StackMetric::resident);
    for (const auto& row : snapshot->stacks) requested.push_back({row.stack, row.requested_bytes});
  }
  Leaders found = leaders(selection.job.stacks,
                          {stack_values(selection, StackMetric::peak), resident, requested}, rows, depth);
  if (!std::ranges::is_sorted(found.owners, std::greater{}, memory_weight)) {
    std::ranges::stable_sort(found.owners, std::greater{}, memory_weight);
  }
  return found;
}

}  // namespace memtally::analysis
