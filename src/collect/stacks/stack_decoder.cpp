#include "collect/stacks/stack_decoder.hpp"

#include <absl/strings/escaping.h>

#include <filesystem>

namespace memtally::collect {

void StackDecoder::on(const wire::ModuleLoaded& event) {
  Module module{event.end, event.bias};
  if (!event.is_probe) {
    // The loader's path may run through the folder of another library. The file keeps the name that it was
    // asked for by.
    std::filesystem::path path(event.path);
    std::error_code error;
    if (event.path.find("/../") != std::string_view::npos) {
      if (const auto folder = canonical(path.parent_path(), error); !error) path = folder / path.filename();
    }
    path = path.lexically_normal();
    module.id =
        table_.module({path, absl::BytesToHexString({event.build_id.data(), event.build_id.size()})}, root_);
  }
  modules_[event.begin] = module;
}

std::vector<AddressRange> StackDecoder::unwind_tables() const {
  std::vector<AddressRange> tables;
  for (const auto& [begin, module] : modules_) {
    for (const AddressRange& table : table_.traits(module.id.value_or(capture::ModuleId::none)).unwind_tables)
      tables.push_back({module.bias + table.begin, module.bias + table.end});
  }
  return tables;
}

capture::ModuleId StackDecoder::module_at(uint64_t address) const {
  const auto after = modules_.upper_bound(address);
  if (after == modules_.begin() || address >= std::prev(after)->second.end) return capture::ModuleId::none;
  return std::prev(after)->second.id.value_or(capture::ModuleId::none);
}

void StackDecoder::on(const wire::PythonFrameInterned& event) {
  wire::PythonOrigin origin = wire::python_origin(event.file);
  if (origin == wire::PythonOrigin::user && table_.installed().contains(event.file, root_))
    origin = wire::PythonOrigin::library;
  if (origin == wire::PythonOrigin::user)
    table_.sources()->note(std::string(event.file), root_, [&] { return start_unix_ns_of(root_); });
  python_frames_.add(event, origin);
}

void StackDecoder::on(const wire::ModuleUnloaded& event) {
  modules_.erase(event.begin);
  frames_by_address_.clear();
}

base::FrameId StackDecoder::frame_of(PythonLine& line) {
  if (!line.frame) line.frame = table_.python_frame(line.function, line.file, line.line, line.origin);
  return *line.frame;
}

std::optional<base::FrameId> StackDecoder::frame_at(uint64_t return_address) {
  if (const auto known = frames_by_address_.find(return_address); known != frames_by_address_.end())
    return known->second;
  const uint64_t call = return_address - 1;
  const auto after = modules_.upper_bound(call);
  if (after == modules_.begin() || call >= std::prev(after)->second.end) {
    return table_.native_frame(capture::ModuleId::none, call);
  }
  const Module& module = std::prev(after)->second;
  std::optional<base::FrameId>& frame = frames_by_address_[return_address];
  if (module.id) frame = table_.native_frame(*module.id, call - module.bias);
  return frame;
}

size_t StackDecoder::update(Thread& thread, const wire::StackInterned& event) {
  size_t unchanged =
      std::exchange(thread.is_truncated, event.is_truncated) == event.is_truncated ? event.kept : 0;
  const auto stop_before_changed_python = [&] {
    if (event.python_kept < thread.python.size())
      unchanged = std::min(unchanged, std::max<uint64_t>(thread.python[event.python_kept].outside, 1) - 1);
  };
  thread.native.resize(event.kept);
  for (const uint64_t address : event.addresses) thread.native.push_back({address});

  stop_before_changed_python();
  thread.python.resize(event.python_kept);
  for (size_t at = 0; at + 1 < event.python.size(); at += 2)
    thread.python.push_back({python_frames_.find(event.python[at]), event.python[at + 1]});
  stop_before_changed_python();
  return unchanged;
}

StackDecoder::Decoded StackDecoder::decode(const wire::StackInterned& event, wire::ThreadIndex thread_index,
                                           const StackBudget& budget) {
  Thread& thread = threads_[thread_index];
  // The event that this one builds on was lost.
  if (event.kept > thread.native.size() || event.python_kept > thread.python.size() ||
      std::max(event.kept, event.python_kept) > wire::kMaxMessageWords)
    return {unknown_stack()};
  thread.merged_native = std::min(thread.merged_native, update(thread, event));
  const std::optional<size_t> module = imported_module(thread);
  if (event.weight == wire::StackWeight::heavy || event.backs_device || !budget.folds_imports())
    return {whole(thread, event.backs_device), false, module.has_value()};
  if (module) return {folded(thread, module, budget.inner_frames()), true, true};
  // It stands for other stacks too, so its own frames would be wrong for those.
  if (event.weight == wire::StackWeight::import) return {folded(thread, {}, 0), true, true};
  if (budget.folds_light_stacks()) return {folded(thread, {}, budget.inner_frames()), true};
  return {whole(thread, false)};
}

base::StackId StackDecoder::whole(Thread& thread, bool backs_device) {
  const size_t unchanged = std::exchange(thread.merged_native, thread.native.size());
  size_t depth = unchanged > 0 ? thread.native[unchanged - 1].merged_depth : 0;
  size_t python_depth = unchanged > 0 ? thread.native[unchanged - 1].python_depth : 0;
  auto stack = depth > 0 ? thread.merged[depth - 1].second : base::StackId::empty;
  const auto descend = [&](base::FrameId frame) {
    if (depth == thread.merged.size() || thread.merged[depth].first != frame) {
      thread.merged.resize(depth);
      thread.merged.emplace_back(frame, table_.child(stack, frame));
    }
    stack = thread.merged[depth++].second;
  };

  if (thread.is_truncated && unchanged == 0) descend(table_.marker_frame(capture::kTruncatedMarker));
  for (size_t outside = unchanged + 1; outside <= thread.native.size(); ++outside) {
    NativeFrame& native = thread.native[outside - 1];
    if (const auto frame = frame_at(native.address)) descend(*frame);
    while (python_depth < thread.python.size() && thread.python[python_depth].outside <= outside)
      descend(frame_of(*thread.python[python_depth++].line));
    native.merged_depth = depth;
    native.python_depth = python_depth;
  }
  if (backs_device) descend(table_.marker_frame(capture::kDeviceBackingMarker));
  return depth > 0 ? stack : unknown_stack();
}

}  // namespace memtally::collect
