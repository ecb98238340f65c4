#include "collect/stacks/stack_table.hpp"

#include <utility>

namespace memtally::collect {

capture::ModuleId StackTable::module(const capture::Module& module, const std::string& root) {
  const auto fresh = static_cast<capture::ModuleId>(modules_.size() + 1);
  const auto [entry, added] = modules_.try_emplace({module.path, module.build_id}, fresh);
  if (added) {
    new_modules_.emplace_back(fresh, module);
    unwind_tables_.push_back(unwind_tables_of(files_.emplace_back(open_module(module, root))));
  }
  return entry->second;
}

base::FrameId StackTable::native_frame(capture::ModuleId module, uint64_t offset) {
  const auto [entry, added] = native_frames_.try_emplace({module, offset});
  if (added) entry->second = add({.module = module, .offset = offset});
  return entry->second;
}

base::FrameId StackTable::python_frame(std::string_view function, std::string_view file, uint32_t line) {
  const auto [entry, added] = python_frames_.try_emplace({std::string(function), std::string(file), line});
  if (added) {
    entry->second = add({.kind = capture::FrameKind::python,
                         .locations = {{std::string(function), std::string(file), line}}});
  }
  return entry->second;
}

base::FrameId StackTable::marker_frame(std::string_view name) {
  const auto [entry, added] = markers_.try_emplace(absl::string_view(name.data(), name.size()));
  if (added) entry->second = add({.kind = capture::FrameKind::marker, .locations = {{std::string(name)}}});
  return entry->second;
}

base::FrameId StackTable::add(capture::Frame frame) {
  const auto id = static_cast<base::FrameId>(frame_count_++);
  new_frames_.emplace_back(id, std::move(frame));
  return id;
}

void StackTable::take_new_frames(capture::Update& update) {
  update.modules = std::exchange(new_modules_, {});
  update.frames = std::exchange(new_frames_, {});
}

void StackTable::take_new_nodes(capture::Update& update) {
  update.first_node = static_cast<base::StackId>(nodes_taken_);
  update.nodes.assign(tree_.nodes().begin() + static_cast<ptrdiff_t>(nodes_taken_), tree_.nodes().end());
  nodes_taken_ = tree_.nodes().size();
}

}  // namespace memtally::collect
