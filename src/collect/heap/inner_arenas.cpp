#include "collect/heap/inner_arenas.hpp"

#include <fmt/core.h>

#include <filesystem>

namespace memtally::collect {
namespace {

/// The name that its users know: "Polars" for …/_polars_runtime_32/_polars_runtime.abi3.so.
std::string owner_name(const StackTable::ModuleTraits& module) {
  if (module.package.find("polars") != std::string::npos) return "Polars";
  if (!module.package.empty()) return module.package.substr(module.package.starts_with('_'));
  const std::string file = std::filesystem::path(module.module.path).filename();
  return file.substr(0, file.find('.'));
}

}  // namespace

std::optional<Row> InnerArenas::recognise(base::StackId stack, uint64_t bytes) {
  // pymalloc's arenas have this size up to Python 3.9, and four times as much since. Others' are larger.
  constexpr uint64_t kMinArenaBytes = 256 << 10;
  if (bytes < kMinArenaBytes) return {};
  stack = stacks_.up_to(stack, [](const auto& frame) { return frame.kind != capture::FrameKind::marker; });
  const capture::ModuleId module =
      stack == base::StackId::empty ? capture::ModuleId::none : stacks_.innermost(stack).module;
  if (module == capture::ModuleId::none) return {};

  const InnerAllocators& found = stacks_.allocators_in(module, decoder_.root());
  const bool is_pymalloc = found.is_python && (bytes == kMinArenaBytes || bytes == 4 * kMinArenaBytes);
  if (!is_pymalloc && found.other.empty()) return {};
  const std::string name = found.is_python
                               ? (is_pymalloc ? "Python's arenas" : "Python's mimalloc")
                               : fmt::format("the {} of {}", found.other, owner_name(stacks_.traits(module)));
  const Row row = stats_.row_of(
      stacks_.with_marker(base::StackId::empty, fmt::format("{}{}]", capture::kArenaMarker, name)));
  allocators_.try_emplace(row, Allocator{module, is_pymalloc, found.is_python});
  stats_.set_series_kind(row, capture::SeriesKind::arena);
  if (is_pymalloc) stats_.exclude_from_history(row);
  return row;
}

const std::string* InnerArenas::reporter_of(Row row) const {
  static const std::string kPythons = "Python's mimalloc";
  const auto allocator = allocators_.find(row);
  if (allocator == allocators_.end() || allocator->second.is_pymalloc) return nullptr;
  if (allocator->second.is_pythons && object_bytes_ != 0) return &kPythons;
  for (const auto& [code, name] : reported_) {
    if (decoder_.module_at(code) == allocator->second.module) return &name;
  }
  return nullptr;
}

void InnerArenas::update() {
  for (auto& [row, allocator] : allocators_) {
    const uint64_t mapped = mappings_.arena_bytes(row);
    const uint64_t bytes = allocator.is_pymalloc ? mapped
                           : reporter_of(row)    ? 0
                                                 : std::min(mapped, allocator.resident_bytes);
    const uint64_t objects = allocator.is_pymalloc ? object_bytes_ : 0;
    const uint64_t rest =
        allocator.is_pymalloc && counts_objects_alone_ ? 0 : bytes - std::min(bytes, objects);
    if (rest != stats_.live_bytes(row)) stats_.set_live(row, {rest, rest != 0});
    // Python's arenas also gain room as objects are freed, and objects have padding. What counts towards
    // growth is the room that was of no use when it took more.
    if (!allocator.is_pymalloc || bytes <= allocator.most_bytes) continue;
    allocator.most_bytes = bytes;
    gauges_.set(capture::SeriesKind::arena, stats_.stack_of(row),
                bytes - std::min(bytes, objects + objects / 4));
  }
}

void InnerArenas::measure(const Residency& residency) {
  if (allocators_.empty()) return;
  for (auto& [row, allocator] : allocators_) allocator.resident_bytes = 0;
  mappings_.for_each([&](const MappingTracker::Range& range) {
    const auto allocator = allocators_.find(range.row);
    if (range.kind == wire::MappingKind::inner_arena && allocator != allocators_.end())
      allocator->second.resident_bytes += residency.resident_bytes(range.begin, range.end);
  });
  update();
}

}  // namespace memtally::collect
