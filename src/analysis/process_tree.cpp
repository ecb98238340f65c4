#include "analysis/process_tree.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "analysis/overview.hpp"

namespace memtally::analysis {

std::vector<TreeRow> process_tree(const Selection& selection, size_t count) {
  std::vector<const Process*> largest = selection.processes;
  std::erase_if(largest, [](const Process* each) { return is_fork_before_exec(*each); });
  const std::set<const Process*> eligible(largest.begin(), largest.end());
  std::ranges::stable_sort(largest, std::greater{}, &Process::peak_rss_bytes);
  largest.resize(std::min(largest.size(), count));

  const auto parent_of = [&](const Process* process) -> const Process* {
    while (process->parent) {
      process = &selection.job.processes[static_cast<size_t>(*process->parent)];
      if (eligible.contains(process)) return process;
    }
    return nullptr;
  };
  // Addresses are in the order of ids. Roots are the children of null.
  std::map<const Process*, std::set<const Process*>> children;
  for (const Process* process : largest) {
    while (process != nullptr && children[parent_of(process)].insert(process).second)
      process = parent_of(process);
  }

  std::vector<TreeRow> rows;
  std::vector<TreeRow> pending;
  const auto descend = [&](const Process* parent, size_t depth) {
    const auto& all = children[parent];
    for (auto child = all.rbegin(); child != all.rend(); ++child) pending.push_back({*child, depth});
  };
  for (descend(nullptr, 0); !pending.empty();) {
    rows.push_back(pending.back());
    pending.pop_back();
    descend(rows.back().process, rows.back().depth + 1);
  }
  return rows;
}

}  // namespace memtally::analysis
