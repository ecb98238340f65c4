// The modules, frames and stacks of a whole run, each stored once. Used by the draining thread alone.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>

#include "base/frame_tree.hpp"
#include "capture/model/model.hpp"
#include "collect/stacks/inner_allocator.hpp"
#include "collect/stacks/installed_paths.hpp"
#include "collect/stacks/module_file.hpp"
#include "collect/stacks/source_files.hpp"
#include "wire/stack_folding.hpp"

namespace memtally::collect {

class StackTable {
 public:
  /// What is kept of a module and a frame once they have gone to the capture.
  struct ModuleTraits {
    capture::Module module;
    std::string package;  ///< The installed Python package that it belongs to. Empty for none.
    std::vector<AddressRange> unwind_tables;  ///< By the addresses in its file.
    std::optional<InnerAllocators> allocators;
  };
  struct FrameTraits {
    capture::FrameKind kind{};
    wire::PythonOrigin origin{};  ///< Of a Python frame.
    capture::ModuleId module{};
  };

  /// Opens the file of a new one, as the process with that root sees it.
  capture::ModuleId module(const capture::Module& module, const std::string& root);
  const ModuleTraits& traits(capture::ModuleId module) const {
    return module_traits_[static_cast<size_t>(module)];
  }
  /// It reads the file the first time.
  const InnerAllocators& allocators_in(capture::ModuleId module, const std::string& root);
  InstalledPaths& installed() { return installed_; }
  /// The symbolizer's thread shares it.
  const std::shared_ptr<SourceFiles>& sources() const { return sources_; }
  /// Hands over the file of a module, once.
  symbols::ElfFile take_file(capture::ModuleId module) {
    return std::move(files_[static_cast<size_t>(module)]);
  }

  base::FrameId native_frame(capture::ModuleId module, uint64_t offset);
  base::FrameId python_frame(std::string_view function, std::string_view file, uint32_t line,
                             wire::PythonOrigin origin);
  base::FrameId marker_frame(std::string_view name);

  base::StackId child(base::StackId parent, base::FrameId frame) { return tree_.child(parent, frame); }
  /// `stack` with a marker as its innermost frame.
  base::StackId with_marker(base::StackId stack, std::string_view name) {
    return child(stack, marker_frame(name));
  }

  /// `inner` continued from `outer`, with a marker between them.
  base::StackId joined(base::StackId outer, std::string_view marker, base::StackId inner);
  /// The innermost part of `stack` that ends in a frame for which `is_wanted(traits)` holds, or the empty
  /// one.
  base::StackId up_to(base::StackId stack, auto is_wanted) const {
    while (stack != base::StackId::empty && !is_wanted(innermost(stack)))
      stack = tree_.nodes()[index_of(stack)].parent;
    return stack;
  }
  const FrameTraits& innermost(base::StackId stack) const {
    return frame_traits_[index_of(tree_.nodes()[index_of(stack)].frame)];
  }

  size_t node_count() const { return tree_.nodes().size(); }
  size_t frame_count() const { return frame_traits_.size(); }

  /// Each moves what is new since its last call into `update`: modules and frames, or nodes.
  void take_new_frames(capture::Update& update);
  void take_new_nodes(capture::Update& update);

 private:
  base::FrameId add(capture::Frame frame, wire::PythonOrigin origin = {});

  absl::flat_hash_map<std::pair<std::string, std::string>, capture::ModuleId> modules_;
  absl::flat_hash_map<std::pair<capture::ModuleId, uint64_t>, base::FrameId> native_frames_;
  absl::flat_hash_map<std::tuple<std::string, std::string, uint32_t>, base::FrameId> python_frames_;
  absl::flat_hash_map<std::string, base::FrameId> markers_;
  base::FrameTree tree_;
  // By ModuleId, of which the first stands for none.
  std::deque<ModuleTraits> module_traits_{1};
  std::vector<symbols::ElfFile> files_{1};

  std::vector<FrameTraits> frame_traits_;
  InstalledPaths installed_;
  std::shared_ptr<SourceFiles> sources_ = std::make_shared<SourceFiles>();
  size_t nodes_taken_ = 1;
  std::vector<std::pair<capture::ModuleId, capture::Module>> new_modules_;
  std::vector<std::pair<base::FrameId, capture::Frame>> new_frames_;
};

}  // namespace memtally::collect
