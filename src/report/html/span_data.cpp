#include "report/html/span_data.hpp"

#include <absl/container/btree_map.h>
#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <utility>

#include "analysis/endings.hpp"
#include "analysis/memory/live.hpp"
#include "analysis/memory/timeline.hpp"

namespace memtally::report::page {
namespace {

using analysis::StackId;
using StackPlaces = absl::flat_hash_map<StackId, size_t>;

/// By the most that each held in any process, largest first.
std::vector<analysis::StackValue> stacks_by_height(const Selection& selection) {
  absl::btree_map<StackId, uint64_t> highest;
  const auto offer = [&](StackId stack, uint64_t bytes) { highest[stack] = std::max(highest[stack], bytes); };
  for (const Process* process : selection.processes) {
    const Heap& heap = selection.heap_of(*process);
    absl::flat_hash_map<uint64_t, uint64_t> levels;
    for (const capture::Checkpoint& point : heap.by_time.points) {
      for (size_t i = 0; i < point.changes.size(); ++i) levels[point.stack_ids[i]] += point.changes[i];
      for (const uint64_t id : point.stack_ids) offer(static_cast<StackId>(id), levels[id]);
    }
    for (const auto& [stack, bytes] : live_at_end(selection.job, heap, heap.by_time.floor_bytes))
      offer(stack, bytes);
  }
  highest.erase(selection.job.stacks.smaller());
  std::vector<analysis::StackValue> all;
  for (const auto& [stack, bytes] : highest) all.push_back({stack, bytes});
  std::ranges::stable_sort(all, std::greater{}, &analysis::StackValue::value);
  return all;
}

/// Turns the states of one heap into changes of the chosen stacks. What those leave goes to the first.
class ChangeWriter {
 public:
  ChangeWriter(const StackPlaces& places, std::vector<SpanData::Change>& changes)
      : places_(places), changes_(changes) {}

  void add(StackId stack, uint64_t bytes) {
    const auto place = places_.find(stack);
    if (place != places_.end()) pending_[place->second] += bytes;
  }

  void empty_all() {
    for (const auto& [place, bytes] : levels_) pending_[place] -= place != 0 ? bytes : 0;
  }

  void write(uint64_t time_ns, uint64_t live_bytes) {
    uint64_t rest = live_bytes - std::exchange(live_bytes_, live_bytes);
    for (const auto& entry : pending_) rest -= entry.second;
    pending_[0] += rest;
    for (const auto& [place, bytes] : std::exchange(pending_, {})) {
      if (bytes != 0) changes_.push_back({time_ns, place, static_cast<int64_t>(bytes)});
      levels_[place] += bytes;
    }
  }

 private:
  const StackPlaces& places_;
  std::vector<SpanData::Change>& changes_;
  absl::btree_map<size_t, uint64_t> pending_, levels_;  ///< A fall wraps round.
  uint64_t live_bytes_ = 0;
};

void add_changes(const Selection& selection, const Process& process, bool is_job, const StackPlaces& places,
                 SpanData& data) {
  const Heap& heap = selection.heap_of(process);
  const uint64_t width = heap.by_time.width;
  if (width == 0) return;
  data.resolution_ns = std::max(data.resolution_ns, width);
  data.floor_bytes = std::max(data.floor_bytes, heap.by_time.floor_bytes);
  const uint64_t offset_ns = is_job ? clock_offset_ns(selection.job, process) : 0;
  const auto end_of_interval = [&](uint64_t time_ns) {
    return offset_ns + (time_ns + width - 1) / width * width;
  };

  ChangeWriter writer(places, data.changes);
  for (const capture::Checkpoint& point : heap.by_time.points) {
    for (size_t i = 0; i < point.changes.size(); ++i)
      writer.add(static_cast<StackId>(point.stack_ids[i]), point.changes[i]);
    writer.write(end_of_interval(point.position), point.live_bytes);
  }
  writer.empty_all();
  if (is_job && analysis::has_ended(process)) return writer.write(end_of_interval(process.end_ns), 0);
  for (const auto& [stack, bytes] : live_at_end(selection.job, heap, heap.by_time.floor_bytes))
    writer.add(stack, bytes);
  // Later than any time to which the page rounds one that is before the end.
  writer.write(end_of_interval(process.end_ns) + 1, heap.totals.leaked_bytes);
}

}  // namespace

std::optional<SpanData> span_data(const Selection& selection, bool is_job, size_t max_stacks) {
  const analysis::Stacks& stacks = selection.job.stacks;
  const auto is_old = [](const analysis::CaptureFile& file) { return file.format < 3; };
  if (std::ranges::any_of(selection.job.files, is_old)) return {};
  SpanData data{.estimated = selection.is_sampled()};
  std::vector<analysis::StackValue> chosen = stacks_by_height(selection);
  if (chosen.size() > max_stacks) {
    data.floor_bytes = chosen[max_stacks].value + 1;
    chosen.resize(max_stacks);
  }

  analysis::Sites sites(stacks, analysis::kUsualDepth);
  absl::flat_hash_map<uint64_t, size_t> site_places;
  const auto site_of = [&](StackId stack) {
    const auto [entry, is_new] = site_places.try_emplace(sites.key(stack), data.sites.size());
    if (is_new) data.sites.push_back(sites.site(stack));
    return entry->second;
  };
  for (const analysis::StackValue& each : chosen) site_of(each.stack);

  // Stacks with neighbouring ids share most of their frames, which the page then stores once.
  std::ranges::sort(chosen, {}, &analysis::StackValue::stack);
  data.stacks.push_back({stacks.frames(stacks.smaller()), site_of(stacks.smaller())});
  StackPlaces places;
  for (const analysis::StackValue& each : chosen) {
    places[each.stack] = data.stacks.size();
    data.stacks.push_back({stacks.frames(each.stack), site_of(each.stack)});
  }
  for (const Process* process : selection.processes) add_changes(selection, *process, is_job, places, data);
  return data.changes.empty() ? std::nullopt : std::optional(std::move(data));
}

}  // namespace memtally::report::page
