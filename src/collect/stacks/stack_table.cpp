#include "collect/stacks/stack_table.hpp"

#include <utility>

namespace memtally::collect {
namespace {

/// "numpy" for both …/site-packages/numpy/_core/x.so and …/site-packages/numpy.libs/y.so.
std::string package_of(std::string_view path) {
  constexpr std::string_view kFolder = "-packages/";
  const size_t at = path.rfind(kFolder);
  if (at == std::string_view::npos) return "";
  path.remove_prefix(at + kFolder.size());
  return std::string(path.substr(0, path.find_first_of("./")));
}

}  // namespace

capture::ModuleId StackTable::module(const capture::Module& module, const std::string& root) {
  const auto fresh = static_cast<capture::ModuleId>(modules_.size() + 1);
  const auto [entry, added] = modules_.try_emplace({module.path, module.build_id}, fresh);
  if (added) {
    new_modules_.emplace_back(fresh, module);
    const symbols::ElfFile& file = files_.emplace_back(open_module(module, root));
    module_traits_.push_back({module, package_of(module.path), unwind_tables_of(file)});
    // An extension module is installed wherever its package is.
    if (module.path.find(".cpython-") != std::string::npos && module_traits_.back().package.empty())
      installed_.contains(module.path, root);
  }
  return entry->second;
}

const InnerAllocators& StackTable::allocators_in(capture::ModuleId module, const std::string& root) {
  ModuleTraits& traits = module_traits_[static_cast<size_t>(module)];
  if (!traits.allocators) traits.allocators = find_inner_allocators(open_module(traits.module, root));
  return *traits.allocators;
}

base::StackId StackTable::joined(base::StackId outer, std::string_view marker, base::StackId inner) {
  base::StackId stack = with_marker(outer, marker);
  for (const base::FrameId frame : tree_.frames(inner)) stack = child(stack, frame);
  return stack;
}

base::FrameId StackTable::native_frame(capture::ModuleId module, uint64_t offset) {
  const auto [entry, added] = native_frames_.try_emplace({module, offset});
  if (added) entry->second = add({.module = module, .offset = offset});
  return entry->second;
}

base::FrameId StackTable::python_frame(std::string_view function, std::string_view file, uint32_t line,
                                       wire::PythonOrigin origin) {
  const auto [entry, added] = python_frames_.try_emplace({std::string(function), std::string(file), line});
  if (added) {
    entry->second = add(
        {.kind = capture::FrameKind::python, .locations = {{std::string(function), std::string(file), line}}},
        origin);
  }
  return entry->second;
}

base::FrameId StackTable::marker_frame(std::string_view name) {
  const auto [entry, added] = markers_.try_emplace(absl::string_view(name.data(), name.size()));
  if (added) entry->second = add({.kind = capture::FrameKind::marker, .locations = {{std::string(name)}}});
  return entry->second;
}

base::FrameId StackTable::add(capture::Frame frame, wire::PythonOrigin origin) {
  const auto id = static_cast<base::FrameId>(frame_count());
  frame_traits_.push_back({frame.kind, origin, frame.module});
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
