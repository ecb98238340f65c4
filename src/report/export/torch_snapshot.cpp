#include "report/export/torch_snapshot.hpp"

#include <absl/container/node_hash_map.h>

#include <algorithm>
#include <stdexcept>

#include "capture/model/cache_state.hpp"
#include "report/export/pickle_writer.hpp"
#include "report/printable.hpp"

namespace memtally::report {
namespace {

using capture::CacheEvent;

class SnapshotWriter {
 public:
  SnapshotWriter(std::ostream& out, const analysis::Job& job, const analysis::Process& process)
      : pickle_(out), stacks_(job.stacks), start_unix_ns_(job.file_of(process).run.start_unix_ns) {}

  /// `gpus` is indexed by the devices' ordinals, and has null for those without events.
  void write(const std::vector<const capture::GpuMemory*>& gpus) {
    std::vector<capture::CacheState> states(gpus.size());
    pickle_.dict([&] {
      key("device_traces");
      pickle_.list([&] {
        for (size_t device = 0; device < gpus.size(); ++device)
          pickle_.list([&] { write_trace(gpus[device], states[device]); });
      });
      key("segments");
      pickle_.list([&] {
        for (size_t device = 0; device < gpus.size(); ++device) {
          for (const auto& [address, segment] : states[device].segments())
            write_segment(device, segment, states[device]);
        }
      });
    });
    pickle_.finish();
  }

 private:
  void key(std::string_view name) {
    pickle_.shared(key_slots_[name], [&] { pickle_.text(name); });
  }
  void put(std::string_view name, uint64_t number) {
    key(name);
    pickle_.number(number);
  }
  void put(std::string_view name, std::string_view text) {
    key(name);
    pickle_.text(printable(text));
  }

  void put_frames(capture::StackId stack) {
    key("frames");
    pickle_.shared(stack_slots_[stack], [&] {
      pickle_.list([&] {
        stacks_.walk_outwards(stack, [&](const analysis::Symbol& symbol) {
          if (!is_plumbing(symbol.role)) pickle_.shared(frame_slots_[&symbol], [&] { write_frame(symbol); });
          return true;
        });
      });
    });
  }

  void write_frame(const analysis::Symbol& symbol) {
    pickle_.dict([&] {
      put("name", symbol.function);
      put("filename", symbol.file.empty() ? symbol.module : symbol.file);
      put("line", symbol.line);
    });
  }

  /// `subject` is the event itself, or for a free the block's allocation.
  void write_entry(std::string_view action, const CacheEvent& subject, uint64_t time_ns) {
    pickle_.dict([&] {
      key("action");
      key(action);
      put(action == "oom" ? "device_free" : "addr", subject.address);
      put("size", subject.action == CacheEvent::Action::alloc ? subject.requested_bytes : subject.bytes);
      put("stream", subject.stream);
      put("time_us", (start_unix_ns_ + time_ns) / 1000);
      put_frames(subject.stack);
      if (!subject.type.empty()) put("user_metadata", subject.type);
    });
  }

  void write_trace(const capture::GpuMemory* gpu, capture::CacheState& state) {
    using Action = CacheEvent::Action;
    constexpr std::array kActions = {"alloc",          "free_requested", "free_requested",
                                     "free_completed", "segment_alloc",  "segment_free",
                                     "segment_map",    "segment_unmap",  "oom"};
    for (size_t index = 0; gpu != nullptr && index < gpu->events.size(); ++index) {
      const CacheEvent& event = gpu->events[index];
      const bool is_free = event.action >= Action::free && event.action <= Action::wait_ended;
      const auto block = state.blocks().find(event.address);
      if (index >= gpu->prior_events && (!is_free || block != state.blocks().end())) {
        const CacheEvent& subject = is_free ? block->second.alloc : event;
        write_entry(kActions[static_cast<size_t>(event.action)], subject, event.time_ns);
        if (event.action == Action::free) write_entry("free_completed", subject, event.time_ns);
      }
      state.apply(event);
    }
  }

  void write_block(const CacheEvent& alloc, std::string_view state) {
    pickle_.dict([&] {
      put("address", alloc.address);
      put("size", alloc.bytes);
      put("requested_size", alloc.requested_bytes);
      put("state", state);
      put_frames(alloc.stack);
    });
  }

  /// The viewer adds sizes up to get addresses, so the free blocks are listed too.
  void write_segment(size_t device, const CacheEvent& segment, const capture::CacheState& state) {
    // The allocator has segments of this size for blocks of up to half of it.
    constexpr uint64_t kSmallSegmentBytes = 2 << 20;
    const bool is_expandable = segment.action == CacheEvent::Action::segment_map;
    const uint64_t end = segment.address + segment.bytes;
    uint64_t allocated = 0, active = 0, requested = 0;
    bool is_small = segment.bytes == kSmallSegmentBytes;
    pickle_.dict([&] {
      key("blocks");
      pickle_.list([&] {
        uint64_t next = segment.address;
        for (auto each = state.blocks().lower_bound(next); each != state.blocks().end() && each->first < end;
             ++each) {
          const auto& [alloc, is_waiting, is_private] = each->second;
          if (alloc.address > next) write_block({.address = next, .bytes = alloc.address - next}, "inactive");
          write_block(alloc, is_waiting ? "active_pending_free" : "active_allocated");
          next = alloc.address + alloc.bytes;
          allocated += is_waiting ? 0 : alloc.bytes;
          active += alloc.bytes;
          requested += alloc.requested_bytes;
          if (is_expandable) is_small = alloc.bytes <= kSmallSegmentBytes / 2;
        }
        if (next < end) write_block({.address = next, .bytes = end - next}, "inactive");
      });
      put("device", device);
      put("address", segment.address);
      put("total_size", segment.bytes);
      put("allocated_size", allocated);
      put("active_size", active);
      put("requested_size", requested);
      put("stream", segment.stream);
      put("segment_type", is_small ? "small" : "large");
      key("segment_pool_id");
      pickle_.number(segment.graph_pool);
      pickle_.number(segment.user_pool);
      pickle_.pair();
      key("is_expandable");
      pickle_.flag(is_expandable);
      put_frames({});
    });
  }

  PickleWriter pickle_;
  const analysis::Stacks& stacks_;
  uint64_t start_unix_ns_;
  absl::node_hash_map<std::string_view, uint32_t> key_slots_;
  absl::node_hash_map<capture::StackId, uint32_t> stack_slots_;
  absl::node_hash_map<const analysis::Symbol*, uint32_t> frame_slots_;
};

}  // namespace

void write_torch_snapshot(std::ostream& out, const analysis::Selection& selection,
                          std::optional<analysis::StackMetric> /*unused*/) {
  const analysis::Process* chosen = nullptr;
  std::pair<bool, uint64_t> highest;
  bool has_cache = false;
  for (const analysis::Process* process : selection.processes) {
    for (const capture::GpuMemory& gpu : process->gpus) {
      has_cache = has_cache || gpu.parts.reserved() > 0;
      const std::pair height(gpu.exhaustion.has_value(), gpu.parts.reserved());
      if (!gpu.events.empty() && height > highest) std::tie(chosen, highest) = std::pair(process, height);
    }
  }
  if (chosen == nullptr) {
    throw std::runtime_error(
        has_cache
            ? "a snapshot needs the segments of PyTorch's native CUDA allocator, and those were not recorded"
            : "a snapshot shows PyTorch's CUDA tensors, and none were recorded; try --format perfetto");
  }
  std::vector<const capture::GpuMemory*> gpus;
  for (int ordinal = 0; ordinal <= INT8_MAX; ++ordinal) {
    const auto gpu =
        std::ranges::find(chosen->gpus, "cuda:" + std::to_string(ordinal), &capture::GpuMemory::device);
    if (gpu == chosen->gpus.end()) continue;
    gpus.resize(ordinal);
    gpus.push_back(&*gpu);
  }
  SnapshotWriter(out, selection.job, *chosen).write(gpus);
}

}  // namespace memtally::report
