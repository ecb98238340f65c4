#include "analysis/growers.hpp"

#include <algorithm>
#include <map>

#include "analysis/units.hpp"

namespace memtally::analysis {
namespace {

void add_growth(Growth& sum, const Growth& growth) {
  sum.bytes += growth.bytes;
  sum.bytes_per_second += growth.bytes_per_second;
  if (growth.bytes_per_step) sum.bytes_per_step = sum.bytes_per_step.value_or(0) + *growth.bytes_per_step;
}

}  // namespace

std::vector<Grower> growers(const Selection& selection, size_t depth) {
  std::vector<Grower> found;
  for (const Process* process : selection.processes) {
    std::map<std::vector<const Symbol*>, size_t> by_frames;
    for (const Growth& growth : find_growth(*process)) {
      const Site site = site_of(selection.job.stacks, growth.stack, depth);
      const auto [entry, is_new] = by_frames.try_emplace(site.frames, found.size());
      if (is_new) found.push_back({{growth.stack}, process, site});
      Grower& grower = found[entry->second];
      add_growth(grower, growth);
      if (grower.site.via != site.via) grower.site.via.clear();
    }
  }
  std::ranges::stable_sort(found, std::greater{}, &Grower::bytes);
  return found;
}

Growth total_growth(const Process& process) {
  Growth sum;
  for (const Growth& growth : find_growth(process)) add_growth(sum, growth);
  return sum;
}

std::string rate_text(const Growth& growth) {
  return growth.bytes_per_step ? bytes_text(*growth.bytes_per_step) + " a step"
                               : bytes_text(growth.bytes_per_second) + "/s";
}

}  // namespace memtally::analysis
