#include "collect/heap/python_objects.hpp"

#include <fmt/core.h>

#include "wire/sampling.hpp"

namespace memtally::collect {
namespace {

std::string objects_marker(std::string_view type) {
  // Python keeps freed objects of these types for reuse, without telling its allocator. So one that a line
  // keeps may have been allocated by another line.
  constexpr std::array<std::string_view, 4> kReused = {"dict", "float", "list", "tuple"};
  return fmt::format("{}{}{}{}]", capture::kObjectsMarker, type.empty() ? "" : ": ", label_from(type),
                     std::ranges::count(kReused, type) ? ", line uncertain" : "");
}

}  // namespace

void PythonObjects::set_live(Row row, Amount amount) {
  live_bytes_ += amount.bytes - host_.live_bytes(row);
  arenas_.set_object_bytes(live_bytes_, [&] { host_.set_live(row, amount); });
}

void PythonObjects::count(Untyped& untyped, std::string_view type) {
  Sample sample = untyped.sample;
  // The interpreter's own frames would only split a line's few samples among many stacks.
  const base::StackId line = stacks_.up_to(
      host_.stack_of(sample.row), [](const auto& frame) { return frame.kind == capture::FrameKind::python; });
  const base::StackId stack = stacks_.with_marker(
      line != base::StackId::empty ? line : host_.stack_of(sample.row), objects_marker(type));
  const bool is_import = host_.series_kind(sample.row) == capture::SeriesKind::import;
  const auto kind = is_import ? capture::SeriesKind::import : capture::SeriesKind::sampled;

  if (!own_) own_ = &heaps_.create({.name = "python", .is_subset = true, .is_sampled = true}).stats();
  own_->set_series_kind(own_->row_of(stack), kind);
  own_->record_alloc(own_->row_of(stack), sample.amount, sample.amount.blocks);
  sample.row = host_.row_of(stack);
  host_.set_series_kind(sample.row, kind);
  const Amount held = host_.live(sample.row);
  set_live(sample.row, {held.bytes + sample.amount.bytes, held.blocks + sample.amount.blocks});
  live_[std::exchange(untyped.address, 0)] = sample;
}

void PythonObjects::on(const wire::ObjectSampled& event, wire::ThreadIndex thread, Row row, uint64_t now_ns) {
  if (sample_bytes_ <= wire::kFineObjectSampleBytes) arenas_.count_objects_alone();
  if (Untyped& previous = untyped_[thread]; previous.address != 0) count(previous, event.previous_type);
  if (event.address == 0 || event.bytes > kMaxBlockBytes) return;
  on(wire::ObjectFreed{event.address});
  const double weight = wire::sample_weight(event.bytes, sample_bytes_);
  const Amount amount{static_cast<uint64_t>(std::llround(weight * static_cast<double>(event.bytes))),
                      static_cast<uint64_t>(std::llround(weight))};
  Untyped& untyped = untyped_[thread] = {event.address, {amount, row, now_ns / 1'000'000}};
  if (wire::is_always_recorded(event.bytes, sample_bytes_)) count(untyped, "");
}

PythonObjects::Sample PythonObjects::on(const wire::ObjectFreed& event) {
  if (!live_.contains(event.address)) {
    for (auto& [thread, untyped] : untyped_) {
      if (untyped.address == event.address && event.address != 0) count(untyped, "");
    }
  }
  const auto entry = live_.extract(event.address);
  if (!entry) return {};
  const auto& [amount, row, allocated_ms] = entry.mapped();
  own_->record_free(own_->row_of(host_.stack_of(row)), amount, false);
  const Amount held = host_.live(row);
  set_live(row, {held.bytes - amount.bytes, held.blocks - amount.blocks});
  return entry.mapped();
}

}  // namespace memtally::collect
