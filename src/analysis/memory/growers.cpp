#include "analysis/memory/growers.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "analysis/units.hpp"

namespace memtally::analysis {
namespace {

void add_growth(Growth& sum, const Growth& growth) {
  const bool all_have_steps = growth.bytes_per_step && (sum.bytes == 0 || sum.bytes_per_step);
  sum.bytes_per_step =
      all_have_steps ? std::optional(sum.bytes_per_step.value_or(0) + *growth.bytes_per_step) : std::nullopt;
  sum.bytes += growth.bytes;
  sum.bytes_per_second += growth.bytes_per_second;
}

}  // namespace

std::string_view measured_text(capture::SeriesKind kind) {
  switch (kind) {
    case capture::SeriesKind::filling:
      return "[pages that fill]";
    case capture::SeriesKind::thread_stacks:
      return "[thread stacks]";
    case capture::SeriesKind::segments:
      return "[shared memory]";
    case capture::SeriesKind::processes:
      return "[child processes]";
    case capture::SeriesKind::anonymous:
      return "[resident memory]";
    default:
      return "";
  }
}

std::vector<Grower> growers(const Selection& selection, size_t depth) {
  std::vector<Grower> found;
  const auto add_heap = [&](const Process& process, const Heap& heap) {
    std::map<std::vector<uint64_t>, size_t> by_frames;
    for (const Growth& growth : find_growth(process, heap)) {
      Site site = site_of(selection.job.stacks, growth.stack, depth);
      const std::string_view what = measured_text(growth.kind);
      if (!what.empty()) site.via = what;
      std::vector<uint64_t> key{depth == kAllFrames ? index_of(growth.stack) : 0,
                                what.empty() ? 0 : static_cast<uint64_t>(growth.kind)};
      for (const Symbol* frame : site.frames) key.push_back(frame->display_hash);
      const auto [entry, is_new] = by_frames.try_emplace(key, found.size());
      if (is_new) found.push_back({{.stack = growth.stack, .kind = growth.kind}, &process, &heap, site});
      Grower& grower = found[entry->second];
      add_growth(grower, growth);
      grower.site.is_estimate |= site.is_estimate;
      if (grower.site.via != site.via) grower.site.via.clear();
    }
  };
  for (const Process* process : selection.processes) {
    for (const Heap* heap : selection.each_heap(*process)) add_heap(*process, *heap);
  }
  std::ranges::stable_sort(found, std::greater{}, &Grower::bytes);
  return found;
}

const Symbol* common_caller(const Stacks& stacks, const Process& process, const Heap& heap) {
  std::vector<StackValue> values;
  for (const Growth& growth : find_growth(process, heap)) values.push_back({growth.stack, growth.bytes});
  return common_caller(stacks, values);
}

const Symbol* common_caller(const Stacks& stacks, std::span<const StackValue> values) {
  if (values.empty()) return nullptr;
  uint64_t total = 0;
  std::map<const Symbol*, uint64_t> under;
  for (const auto [stack, bytes] : values) {
    total += bytes;
    const auto frames = stacks.frames(stack);
    for (const Symbol* frame : std::set(frames.begin(), frames.end())) under[frame] += bytes;
  }
  const Symbol* found = nullptr;
  stacks.walk_outwards(std::ranges::max(values, {}, &StackValue::value).stack, [&](const Symbol& frame) {
    if (frame.role == Role::user && frame.line != 0 && under[&frame] >= total - total / 20) found = &frame;
    return found == nullptr;
  });
  return found;
}

Growth total_growth(const Process& process, const Heap& heap) {
  Growth sum;
  for (const Growth& growth : find_growth(process, heap)) add_growth(sum, growth);
  return sum;
}

HeapGrowth highest_growth(const Process& process, std::span<const Heap* const> heaps) {
  HeapGrowth highest{{}, heaps[0]};
  for (const Heap* heap : heaps) {
    if (const Growth growth = total_growth(process, *heap); growth.bytes > highest.bytes)
      highest = {growth, heap};
  }
  return highest;
}

std::string rate_text(const Growth& growth) {
  return growth.bytes_per_step ? bytes_text(*growth.bytes_per_step) + " a step"
                               : bytes_text(growth.bytes_per_second) + "/s";
}

}  // namespace memtally::analysis
