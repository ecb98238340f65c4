#include "analysis/stacks/callers.hpp"

#include <algorithm>

#include "analysis/stack_metric.hpp"

namespace memtally::analysis {

std::vector<std::pair<const Symbol*, uint64_t>> heavy_callers(const Stacks& stacks,
                                                              std::span<const StackValue> values,
                                                              size_t count) {
  const auto& nodes = stacks.nodes();
  const uint64_t least = total_of(values) / 10 + 1;
  // What lies beneath each node, and whether a function down there has been chosen.
  std::vector<uint64_t> beneath(nodes.size());
  std::vector<bool> is_above_one(nodes.size());
  for (const StackValue& entry : values) beneath[index_of(entry.stack)] += entry.value;

  std::vector<std::pair<const Symbol*, uint64_t>> found;
  for (size_t node = nodes.size(); node-- > 1;) {
    const Symbol* symbol = stacks.symbols_of(nodes[node].frame)[0];
    if (!is_above_one[node] && beneath[node] >= least && symbol->is_named && symbol->role <= Role::library) {
      auto same =
          std::ranges::find(found, symbol->function, [](const auto& each) { return each.first->function; });
      if (same == found.end()) same = found.emplace(found.end(), symbol, 0);
      same->second += beneath[node];
      is_above_one[node] = true;
    }
    const size_t parent = index_of(nodes[node].parent);
    beneath[parent] += beneath[node];
    if (is_above_one[node]) is_above_one[parent] = true;
  }
  std::ranges::stable_sort(found, std::greater{}, [](const auto& each) { return each.second; });
  found.resize(std::min(found.size(), count));
  return found;
}

}  // namespace memtally::analysis
