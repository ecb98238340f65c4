#include "collect/stacks/late_names.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

#include "capture/sqlite/file_lock.hpp"
#include "capture/sqlite/reader.hpp"
#include "capture/sqlite/rename_frames.hpp"
#include "collect/stacks/symbolizer.hpp"
#include "symbols/debug_files.hpp"
#include "symbols/debug_store.hpp"

namespace memtally::collect {
namespace {

enum class Naming : uint8_t { none, function, line };

Naming naming_of(const capture::Frame& frame) {
  if (frame.locations.empty()) return Naming::none;
  return frame.locations.back().line != 0 ? Naming::line : Naming::function;
}

void rename_in_module(const capture::Capture& capture, const std::vector<capture::FrameId>& ids,
                      symbols::DebugStore& store, ModuleNaming& outcome, capture::Renaming& renaming) {
  const capture::Module& module = outcome.module;
  const auto frame_of = [&](capture::FrameId id) -> const capture::Frame& {
    return capture.frames[index_of(id)];
  };
  const auto count = [&](Naming naming) {
    return static_cast<size_t>(
        std::ranges::count_if(ids, [&](capture::FrameId id) { return naming_of(frame_of(id)) == naming; }));
  };
  outcome.unnamed = count(Naming::none);
  if (count(Naming::line) == ids.size()) return;
  symbols::ElfFile file = store.find(module.build_id);
  if (!file) file = symbols::find_debug_file({}, module.build_id, symbols::kSystemDebugDirectory);
  if (!file) return;

  outcome.debug_file = file.path();
  symbols::ModuleSymbols symbols(std::move(file), [&](const std::string& id) { return store.find(id); });
  for (const capture::FrameId id : ids) {
    const capture::Frame& old = frame_of(id);
    capture::Frame named{.module = old.module, .offset = old.offset};
    name_frame(named, module, symbols);
    if (naming_of(named) <= naming_of(old)) continue;
    ++outcome.renamed;
    if (naming_of(old) == Naming::none) --outcome.unnamed;
    renaming.frames.emplace_back(id, std::move(named));
  }
  if (outcome.renamed == 0) return;
  std::erase_if(renaming.warnings,
                [&](const std::string& warning) { return warning.starts_with(no_names_warning(module)); });
}

}  // namespace

LateNames name_frames_late(const std::string& capture_path, const std::vector<std::string>& places) {
  const bool is_being_written = capture::is_being_written(capture_path);
  const capture::Capture capture = capture::read(capture_path, {.trace = false});
  if (is_being_written && !capture.run.finished) {
    throw std::runtime_error(
        fmt::format("{} is still being written; wait until its run has ended", capture_path));
  }
  symbols::DebugStore store(places);

  std::vector<std::vector<capture::FrameId>> by_module(capture.modules.size());
  for (size_t index = 0; index < capture.frames.size(); ++index) {
    const capture::Frame& frame = capture.frames[index];
    if (frame.kind == capture::FrameKind::native)
      by_module[static_cast<size_t>(frame.module)].push_back(static_cast<capture::FrameId>(index));
  }

  LateNames result{.has_asked_servers = symbols::DebugStore::has_servers()};
  capture::Renaming renaming{.start_unix_ns = capture.run.start_unix_ns, .warnings = capture.run.warnings};
  for (size_t index = 1; index < by_module.size(); ++index) {
    if (by_module[index].empty()) continue;
    ModuleNaming& outcome =
        result.modules.emplace_back(ModuleNaming{capture.modules[index], by_module[index].size()});
    rename_in_module(capture, by_module[index], store, outcome, renaming);
  }
  for (const auto& [path, build_id] : store.build_ids()) {
    bool is_known = false;
    for (ModuleNaming& outcome : result.modules) {
      if (!build_id.empty() && outcome.module.build_id == build_id) is_known = outcome.has_match = true;
    }
    if (!is_known) result.other_builds.emplace_back(path, build_id);
  }
  result.problems = store.problems();
  if (!renaming.frames.empty()) capture::rename_frames(capture_path, renaming);
  return result;
}

}  // namespace memtally::collect
