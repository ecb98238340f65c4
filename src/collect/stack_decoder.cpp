#include "collect/stack_decoder.hpp"

#include <absl/strings/escaping.h>

#include <filesystem>

namespace memtally::collect {

void StackDecoder::on(const wire::ModuleLoaded& event) {
  Module module{event.end, event.bias};
  if (!event.is_probe) {
    // "." is dropped; ".." stays, as it may follow a link.
    std::filesystem::path path;
    for (const auto& part : std::filesystem::path(event.path)) {
      if (part != ".") path /= part;
    }
    module.id = table_.module({path, absl::BytesToHexString({event.build_id.data(), event.build_id.size()})});
  }
  modules_[event.begin] = module;
}

void StackDecoder::on(const wire::ModuleUnloaded& event) {
  modules_.erase(event.begin);
  frames_by_address_.clear();
}

void StackDecoder::on(const wire::ScriptFrameDescribed& event) {
  script_frames_[event.key] = table_.python_frame(event.function, event.file, event.line);
}

std::optional<core::FrameId> StackDecoder::frame_at(uint64_t return_address) {
  if (const auto known = frames_by_address_.find(return_address); known != frames_by_address_.end())
    return known->second;
  const uint64_t call = return_address - 1;
  const auto after = modules_.upper_bound(call);
  if (after == modules_.begin() || call >= std::prev(after)->second.end) {
    return table_.native_frame(capture::ModuleId::none, call);
  }
  const Module& module = std::prev(after)->second;
  std::optional<core::FrameId>& frame = frames_by_address_[return_address];
  if (module.id) frame = table_.native_frame(*module.id, call - module.bias);
  return frame;
}

core::StackId StackDecoder::decode(const wire::StackDescribed& event, wire::ThreadIndex thread_index) {
  Thread& thread = threads_[thread_index];
  // The description that this one builds on was lost.
  if (event.kept > thread.native.size() || event.kept > wire::kMaxMessageWords) return unknown_stack();
  thread.native.resize(event.kept);
  for (const uint64_t address : event.addresses) thread.native.push_back(frame_at(address));

  auto stack = core::StackId::empty;
  size_t depth = 0;
  const auto descend = [&](core::FrameId frame) {
    if (depth == thread.woven.size() || thread.woven[depth].first != frame) {
      thread.woven.resize(depth);
      thread.woven.emplace_back(frame, table_.child(stack, frame));
    }
    stack = thread.woven[depth++].second;
  };

  if (event.is_truncated) descend(table_.marker_frame(capture::kTruncatedMarker));
  size_t script_left = event.script.size() / 2;
  for (size_t outside = 1; outside <= thread.native.size(); ++outside) {
    if (const auto frame = thread.native[outside - 1]) descend(*frame);
    for (; script_left > 0 && event.script[2 * script_left - 1] <= outside; --script_left) {
      const auto frame = script_frames_.find(event.script[2 * script_left - 2]);
      descend(frame != script_frames_.end() ? frame->second : table_.marker_frame(capture::kUnknownMarker));
    }
  }
  if (event.backs_device) descend(table_.marker_frame(capture::kDeviceBackingMarker));
  return depth > 0 ? stack : unknown_stack();
}

}  // namespace memtally::collect
