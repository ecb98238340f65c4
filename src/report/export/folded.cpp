#include "report/export/folded.hpp"

#include <absl/container/node_hash_map.h>

#include <algorithm>
#include <numeric>

#include "analysis/stacks/call_tree.hpp"
#include "report/printable.hpp"

namespace memtally::report {

void write_folded(std::ostream& out, const analysis::Selection& selection,
                  std::optional<analysis::StackMetric> asked) {
  const analysis::StackMetric metric = asked.value_or(analysis::StackMetric::peak);
  const auto nodes =
      call_tree(selection.job.stacks, stack_values(selection, metric), analysis::Detail::all_frames).nodes;

  // Siblings end up side by side, the last name first, as the walk below takes them from the back.
  std::vector<uint32_t> children(nodes.size() - 1);
  std::iota(children.begin(), children.end(), 1);
  std::ranges::sort(children, [&](uint32_t a, uint32_t b) {
    if (nodes[a].parent != nodes[b].parent) return nodes[a].parent < nodes[b].parent;
    return nodes[a].symbol->name > nodes[b].symbol->name;
  });
  std::vector<uint32_t> first_child(nodes.size() + 1);
  for (const uint32_t child : children) ++first_child[nodes[child].parent + 1];
  std::partial_sum(first_child.begin(), first_child.end(), first_child.begin());

  std::string line = is_estimate(selection, metric) ? "[estimated];" : "";
  std::vector<std::pair<uint32_t, size_t>> pending;  // A node, and the length of the line before it.
  const auto descend = [&](uint32_t node) {
    for (uint32_t i = first_child[node]; i < first_child[node + 1]; ++i) {
      pending.emplace_back(children[i], line.size());
    }
  };
  absl::node_hash_map<const analysis::Symbol*, std::string> names;
  for (descend(0); !pending.empty();) {
    const auto [index, length] = pending.back();
    pending.pop_back();
    std::string& name = names[nodes[index].symbol];
    if (name.empty()) {
      name = printable(nodes[index].symbol->name);
      std::ranges::replace(name, ';', ',');
    }
    line.resize(length);
    line += name;
    if (nodes[index].self != 0) out << line << ' ' << nodes[index].self << '\n';
    line += ';';
    descend(index);
  }
}

}  // namespace memtally::report
