// The modules, frames and stacks of a whole run, each stored once. Used by the draining thread alone.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <string>
#include <string_view>
#include <tuple>

#include "base/frame_tree.hpp"
#include "capture/model/model.hpp"
#include "collect/stacks/module_file.hpp"

namespace memtally::collect {

class StackTable {
 public:
  /// Opens the file of a new one, as the process with that root sees it.
  capture::ModuleId module(const capture::Module& module, const std::string& root);
  /// By the addresses in its file.
  const std::vector<AddressRange>& unwind_tables(capture::ModuleId module) const {
    return unwind_tables_[static_cast<size_t>(module)];
  }
  /// Hands over the file of a module, once.
  symbols::ElfFile take_file(capture::ModuleId module) {
    return std::move(files_[static_cast<size_t>(module)]);
  }

  base::FrameId native_frame(capture::ModuleId module, uint64_t offset);
  base::FrameId python_frame(std::string_view function, std::string_view file, uint32_t line);
  base::FrameId marker_frame(std::string_view name);

  base::StackId child(base::StackId parent, base::FrameId frame) { return tree_.child(parent, frame); }
  /// `stack` with a marker as its innermost frame.
  base::StackId with_marker(base::StackId stack, std::string_view name) {
    return child(stack, marker_frame(name));
  }

  size_t node_count() const { return tree_.nodes().size(); }
  size_t frame_count() const { return frame_count_; }

  /// Each moves what is new since its last call into `update`: modules and frames, or nodes.
  void take_new_frames(capture::Update& update);
  void take_new_nodes(capture::Update& update);

 private:
  base::FrameId add(capture::Frame frame);

  absl::flat_hash_map<std::pair<std::string, std::string>, capture::ModuleId> modules_;
  absl::flat_hash_map<std::pair<capture::ModuleId, uint64_t>, base::FrameId> native_frames_;
  absl::flat_hash_map<std::tuple<std::string, std::string, uint32_t>, base::FrameId> python_frames_;
  absl::flat_hash_map<std::string, base::FrameId> markers_;
  base::FrameTree tree_;
  // By ModuleId, of which the first stands for none.
  std::vector<std::vector<AddressRange>> unwind_tables_{1};
  std::vector<symbols::ElfFile> files_{1};

  uint32_t frame_count_ = 0;
  size_t nodes_taken_ = 1;
  std::vector<std::pair<capture::ModuleId, capture::Module>> new_modules_;
  std::vector<std::pair<base::FrameId, capture::Frame>> new_frames_;
};

}  // namespace memtally::collect
