#include "analysis/compare/workers.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>

#include "analysis/overview.hpp"

namespace memtally::analysis {
namespace {

std::vector<Worker> workers_by_rank(const Job& job) {
  std::map<int, Worker> by_rank;
  for (const Process& process : job.processes) {
    if (!process.rank) continue;
    Worker& worker = by_rank[*process.rank];
    worker.label = fmt::format("rank {}", *process.rank);
    worker.processes.push_back(&process);
  }
  std::vector<Worker> all;
  all.reserve(by_rank.size());
  for (auto& entry : by_rank) all.push_back(std::move(entry.second));
  return all;
}

std::vector<Worker> workers_by_title(const Job& job) {
  std::vector<Worker> all;
  for (const Process& process : job.processes) {
    if (process.rank || process.name.empty() || is_fork_before_exec(process)) continue;
    const std::string where = job.files.size() > 1 ? file_label(job.file_of(process)) + ", " : "";
    all.push_back({fmt::format("{} ({}pid {})", process.name, where, process.pid), {&process}});
  }
  return all;
}

/// Whether some capture has several of them, so that the captures cannot stand for them.
bool share_a_capture(const Job& job, const std::vector<Worker>& workers) {
  std::map<const CaptureFile*, size_t> counts;
  return std::ranges::any_of(
      workers, [&](const Worker& each) { return ++counts[&job.file_of(*each.processes[0])] > 1; });
}

}  // namespace

Workers find_workers(const Job& job) {
  if (std::vector<Worker> ranks = workers_by_rank(job); share_a_capture(job, ranks))
    return {Workers::Kind::ranks, std::move(ranks)};
  const bool has_ranks = job.files.size() > 1 && job.files.back().run.rank;
  if (std::vector<Worker> titled = workers_by_title(job); !has_ranks && share_a_capture(job, titled))
    return {Workers::Kind::titles, std::move(titled)};
  Workers captures;
  if (job.files.size() < 2) return captures;
  for (const CaptureFile& file : job.files)
    captures.all.push_back({file_label(file), Selection(job, file).processes});
  return captures;
}

}  // namespace memtally::analysis
