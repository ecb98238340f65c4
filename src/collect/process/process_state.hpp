// All that is known about one process image from its ring. It hands each event to the tracker of its family.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "collect/annotations/buffer_tracker.hpp"
#include "collect/annotations/counter_tracker.hpp"
#include "collect/annotations/operation_tracker.hpp"
#include "collect/device/device_tracker.hpp"
#include "collect/gpu/gpu_tracker.hpp"
#include "collect/heap/cycle_collections.hpp"
#include "collect/heap/segment_tracker.hpp"
#include "collect/looks/copy_process.hpp"
#include "collect/looks/job_looks.hpp"
#include "collect/loop/job_socket.hpp"
#include "collect/rss/resident_gauges.hpp"
#include "collect/rss/snapshot_policy.hpp"
#include "collect/stacks/stack_cache.hpp"
#include "collect/stacks/stack_decoder.hpp"
#include "wire/ring_reader.hpp"
#include "wire/sampling.hpp"

namespace memtally::collect {

/// What all processes of a run have in common.
struct RunContext {
  RunClock clock;
  uint64_t sample_bytes = 0;
  DeviceOptions devices;
  JobStackCost stack_cost;
  StackTable stacks;
  SnapshotBudgets budgets;
  PoolDirectory pools;
  SegmentTracker::Made segments;
  WorkClock work;
  JobLooks looks;
  NvmlMonitor nvml;
  uint64_t object_sample_bytes = wire::kObjectSampleBytes;

  uint64_t now_ns() const { return clock.since_start(monotonic_ns()); }
};

/// What a ProcessState reports to the image that owns it.
class ProcessListener {
 public:
  virtual void on_about_to_shrink(bool is_last_chance) = 0;
  /// The other events of Family::process that are about the process rather than its memory.
  virtual void on_process_event(const Event& event) = 0;

 protected:
  ~ProcessListener() = default;
};

class ProcessState {
 public:
  ProcessState(RunContext& run, Connection connection, ProcessListener& listener, uint64_t start_ns);
  ~ProcessState();
  ProcessState(const ProcessState&) = delete;
  ProcessState& operator=(const ProcessState&) = delete;

  /// True if there may be more.
  bool drain(uint64_t now_ns);
  /// For when the image is dead.
  void drain_remains(uint64_t now_ns);

  void consider_snapshot(RssSnapshotPolicy::Trigger trigger, const ProcFiles& files,
                         const MemoryStatus& status, uint64_t now_ns);
  void on_poll(const ProcFiles& files, const MemoryStatus& status);
  const KnownMemory& known() const { return known_; }
  Gauges& gauges() { return gauges_; }
  SegmentTracker& segments() { return segments_; }
  void set_inherited(std::vector<AddressRange> ranges) { inherited_ = std::move(ranges); }

  // For looks.
  /// For a process that is paused. False if a block may still be missing.
  bool catch_up(const RunContext& run);
  /// While this is set, the process does not exit, nor return from asking for a look.
  void set_look_due(bool is_due);
  bool has_missed_blocks() const {
    return !heap_gaps_.empty() || reader_.lost_records() + damaged_records_ != 0 || reader_.is_closed();
  }
  bool has_run_python() const { return origins_.runs_python(); }
  /// Python is importing a library, or is taking its interpreter down.
  bool is_outside_work() const {
    constexpr uint64_t kMaxQuietNs = 300 * kMillisecond;
    return work_end_ || (importing_ns_ && now_ns_ < *importing_ns_ + kMaxQuietNs);
  }
  const wire::LookAddresses& look_addresses() const { return connection_.hello.look; }
  LookSource look_source(const ProcFiles& files) const { return {files, known_, buffers_, look_addresses()}; }

  /// The most that was live since the last call: on the host, and on all devices together.
  uint64_t take_live_high() { return stats_.take_high(); }
  uint64_t take_device_high() { return std::exchange(device_high_bytes_, devices_.live_bytes()); }

  /// `process.host.stacks` gets the rows that have changed since the last call.
  void fill(capture::Process& process);

  // For the ring's reader.
  void on_record(const wire::Record& record);
  void on_message(const wire::Message& message);
  size_t thread_count() const { return tids_.size(); }

 private:
  static constexpr size_t kMaxWarnings = 50;

  [[gnu::always_inline]] Row row_of(wire::StackHash hash) {
    const Row* row = stack_cache_.find(hash);
    return row ? *row : unknown_row();
  }
  /// The row to charge for a request of that thread.
  [[gnu::always_inline]] Row row_of(wire::StackHash hash, wire::ThreadIndex thread, uint64_t bytes) {
    return heap_.thread(thread).has_creator ? origins_.continued(thread, row_of(hash), bytes) : row_of(hash);
  }
  /// A message is not folded for want of room, unless it is a wait, which asks for nothing.
  Row row_of(const wire::Message& message) {
    return row_of(message.stack, message.thread, message.kind == wire::Waits::kKind ? 0 : UINT64_MAX);
  }
  Row unknown_row();
  void release_in_collection(uint64_t address, bool has_skipped);
  void on_mapped(wire::Mapped event, MappingTracker::Caller caller);
  void on_adopted(const Event& event);
  void on_failure(uint64_t bytes, base::StackId stack);
  void on_python_message(const wire::Message& message, const Event& event);
  void on_buffer_message(const Event& event);
  void on_device_message(const Event& event);
  void on_torch_message(const Event& event);
  void on_stack(const wire::Message& message);
  void publish_stack_settings();
  void give_back_idle_pages();
  void on_process_message(const wire::Message& message, const Event& event);
  static void keep_once(std::vector<std::string>& texts, std::string_view text);
  void on_notice(const wire::Notice& notice);
  void set_time(uint64_t now_ns);
  void advance_heaps();

  ProcessListener& listener_;
  Connection connection_;
  wire::RingReader reader_;
  uint64_t now_ns_ = 0;
  const WorkClock& work_;
  Moment start_ = work_.now();
  std::optional<Moment> work_end_;
  std::optional<uint64_t> importing_ns_;  ///< When the latest new stack came, if that was an import's.

  bool waits_for_parent_ = connection_.hello.is_forked;
  uint64_t used_slots_ = 0;
  uint64_t last_used_ns_ = 0;

  StackTable& stacks_;
  StackDecoder decoder_;
  StackBudget budget_;
  uint64_t folded_below_bytes_ = 0;
  StackCache stack_cache_;
  absl::flat_hash_map<wire::ThreadIndex, int32_t> tids_;
  HeapProfile host_;
  HeapStats& stats_ = host_.stats();
  HeapTracker heap_;
  MappingTracker mappings_{stats_, heap_};
  NamedHeaps heaps_;
  uint64_t steps_ = 0;

  ThreadOrigins origins_{stacks_, stats_, budget_};
  Gauges gauges_{heaps_};
  InnerArenas arenas_{stacks_, decoder_, stats_, mappings_, gauges_};
  PythonObjects objects_;
  CycleCollections collections_{stats_};
  SegmentTracker segments_;
  std::optional<capture::LimitMet> limit_met_;
  uint64_t explained_bytes_ = 0;
  uint64_t last_failure_ns_ = 0;
  TimeBudget limit_searches_{200 * kMillisecond, 0.01};

  std::vector<AddressRange> inherited_;
  KnownMemory known_{stats_, heap_, mappings_, arenas_, objects_, origins_.creators(), inherited_, decoder_};
  ResidentGauges resident_gauges_{known_, gauges_};
  RssSnapshotPolicy snapshot_policy_;

  OperationTracker operations_;
  BufferTracker buffers_{operations_, heaps_};
  RoleTracker roles_;
  GpuTracker gpus_{buffers_, roles_, operations_};
  NvmlMonitor& nvml_;
  const RunClock clock_;
  CounterTracker counters_;
  DeviceTracker devices_;
  uint64_t device_live_bytes_ = 0;
  uint64_t device_high_bytes_ = 0;

  std::vector<std::string> warnings_;
  std::vector<std::string> heap_gaps_;
  uint64_t noticed_losses_ = 0;
  uint64_t damaged_records_ = 0;
};

}  // namespace memtally::collect
