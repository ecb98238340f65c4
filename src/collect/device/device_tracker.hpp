// The devices of one process: what OpenCL and CUDA were asked to do, and what runtimes report themselves.
//
// Events may hold anything. Every table is bounded, and what does not fit is counted as lost. A device that
// is seen both ways is shown once.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>
#include <absl/container/node_hash_map.h>

#include <array>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/top_k.hpp"
#include "capture/model/model.hpp"
#include "collect/device/busy_time.hpp"
#include "collect/device/device_blocks.hpp"
#include "collect/device/device_coverage.hpp"
#include "collect/device/device_stats.hpp"
#include "collect/device/graph_nodes.hpp"
#include "collect/process/event.hpp"

namespace memtally::collect {

class OperationTracker;
class StackTable;

class DeviceTracker {
 public:
  /// `options` only serves to say why an API was not recorded.
  DeviceTracker(StackTable& stacks, const OperationTracker& operations, NamedHeaps& heaps, RunClock clock,
                DeviceOptions options = {});
  DeviceTracker(const DeviceTracker&) = delete;
  DeviceTracker& operator=(const DeviceTracker&) = delete;

  void on_event(const Event& event);
  /// For each shared library that is seen in the process.
  void notice_library(std::string_view path) { coverage_.notice_library(path); }

  /// On all devices together.
  uint64_t live_bytes() const;

  struct CudaUsage {
    uint64_t ordinal = 0;
    std::optional<uint64_t> live_bytes;  ///< Nothing once the recording has been handed over.
    std::string_view uuid;
  };
  std::vector<CudaUsage> cuda_usage() const;

  /// Adds devices and their heaps, gaps, warnings, lost events and spans. Set `executable`, `forked` and
  /// `ending` first.
  void fill(capture::Process& process) const;

 private:
  static constexpr size_t kMaxSpans = 10'000;
  static constexpr std::string_view kOtherNames = "[other names]";
  using DriverKey = std::pair<wire::DeviceApi, uint64_t>;

  struct Device {
    std::optional<DriverKey> driver;  ///< Absent for one that a runtime reports.
    std::string api;
    std::string name;
    DeviceStats stats;
    std::optional<size_t> alias;  ///< For a runtime's: the driver's device that it was caught using.
    uint64_t untimed = 0;
    absl::flat_hash_map<wire::DeviceWork, uint64_t> untimed_bytes;  ///< They are in no bandwidth.
    uint64_t clock_offset = 0;  ///< Host time minus device time, modulo 2^64.
    absl::flat_hash_map<uint64_t, uint64_t> pool_bytes;
    uint64_t pool_peak_bytes = 0;
    BusyTime kernels_busy;
  };

  /// What a driver calls a device.
  struct Identity {
    std::string name;
    std::string uuid;
  };

  /// A kernel, copy, fill or mapping.
  struct Command {
    size_t device = 0;
    uint64_t queue = 0;
    wire::DeviceWork work{};
    uint64_t bytes = 0;
    std::string_view kernel;  ///< As it is shown.
    DeviceClient client;
  };
  struct Enqueued {
    Command command;
    uint64_t begin_ns = 0;
    uint64_t end_ns = 0;
  };
  struct Call {
    DeviceClient client;
    bool launches = false;
    bool answered = false;
  };
  struct CommandSpan {
    uint64_t begin_ns = 0;
    uint64_t duration_ns = 0;
    uint64_t queue = 0;
    uint64_t bytes = 0;
    std::string_view kernel;
    uint32_t device = 0;
    wire::DeviceWork work{};
  };
  struct GraphStep {
    wire::DeviceAllocated allocation;  ///< For a free, only its key.
    DeviceClient client;
    bool frees = false;
  };
  struct Startup {
    uint64_t time_ns = 0;
    uint64_t library_time_ns = 0;
  };
  struct RecentAllocation {
    size_t device = 0;
    uint64_t bytes = 0;
    uint64_t begin_ns = 0;
    uint64_t end_ns = 0;
  };

  // device_tracker.cpp: devices and names.
  std::optional<size_t> driver_device(wire::DeviceApi api, uint64_t handle);
  std::optional<size_t> runtime_device(std::string_view api, std::string_view name);
  std::string_view kept(std::string_view name, bool demangle = false);
  DeviceClient client_of(const Event& event);
  bool has_room(size_t size, size_t limit);
  void on_named(const wire::DeviceNamed& named);
  void on_startup(const wire::DeviceStartup& startup);
  void on_runtime_event(const wire::RuntimeDeviceEvent& message, const Event& event);
  void look_for_alias(Device& device, const wire::RuntimeDeviceEvent& message, int32_t tid);

  // device_memory.cpp
  void on_allocated(const wire::DeviceAllocated& allocated, const DeviceClient& client);
  void on_freed(const wire::DeviceFreed& freed);
  void on_block_end(const DeviceBlock& block);
  void on_changed(const wire::DeviceObjectChanged& changed, const Event& event);
  wire::DeviceAllocated placed(wire::DeviceAllocated allocated) const;
  void on_pool_sized(const wire::DevicePoolSized& sized);
  void add_graph_step(uint64_t graph, const GraphStep& step);
  void forget_graph(uint64_t graph);

  // device_commands.cpp
  void on_enqueued(const wire::DeviceEnqueued& enqueued, const DeviceClient& client);
  void on_completed(const wire::DeviceCompleted& completed);
  void on_called(const wire::DeviceCalled& called, const DeviceClient& client);
  void on_activity(const wire::DeviceActivity& activity);
  void settle(Call& call);
  std::string_view kernel_name(std::string_view sent, uint64_t id = 0);
  void count(Command& command, uint64_t times = 1);
  void time(const Command& command, uint64_t begin_ns, uint64_t duration_ns);
  void keep_span(const Command& command, uint64_t begin_ns, uint64_t duration_ns);

  // device_summary.cpp
  std::optional<size_t> alias_of(const Device& device) const;
  std::string shown_name(const Device& device) const;
  capture::Device summarise(size_t index) const;
  capture::Heap summarise_heap(const Device& device, capture::Heap identity) const;
  void add_losses(capture::Process& process) const;

  StackTable& stacks_;
  const OperationTracker& operations_;
  NamedHeaps& heaps_;
  RunClock clock_;
  DeviceCoverage coverage_;
  uint64_t lost_events_ = 0;
  uint64_t dropped_records_ = 0;

  std::deque<Device> devices_;
  absl::flat_hash_map<DriverKey, Identity> identities_;
  absl::flat_hash_map<DriverKey, uint64_t> roots_;
  std::array<Startup, 2> unowned_startup_{};                      ///< By API. Shown with its first device.
  absl::node_hash_map<std::string, std::string> names_;           ///< As sent, and as shown.
  absl::flat_hash_map<uint64_t, std::string_view> kernel_names_;  ///< By the id that stands for them.
  size_t name_bytes_ = 0;

  DeviceBlocks blocks_;
  uint64_t free_time_ns_ = 0;  ///< Of the call that is being handled, until a block takes it.
  absl::flat_hash_map<uint64_t, std::vector<GraphStep>> graphs_;
  size_t graph_steps_ = 0;
  GraphNodes graph_nodes_;
  absl::flat_hash_map<uint64_t, uint64_t> sources_;  ///< The device of each pool and stream.
  /// By device, then by handle or else by size.
  absl::flat_hash_map<std::tuple<size_t, uint64_t, uint64_t>, absl::InlinedVector<NamedHeap::Block, 1>>
      runtime_blocks_;
  size_t runtime_block_count_ = 0;
  absl::flat_hash_map<int32_t, RecentAllocation> recent_allocations_;  ///< By thread.

  absl::flat_hash_map<uint64_t, Enqueued> enqueued_;
  absl::flat_hash_map<uint32_t, Call> calls_;
  std::deque<uint32_t> call_order_;
  uint64_t unanswered_launches_ = 0;
  uint64_t unanswered_others_ = 0;
  base::TopK<CommandSpan, &CommandSpan::duration_ns, kMaxSpans> spans_;
};

}  // namespace memtally::collect
