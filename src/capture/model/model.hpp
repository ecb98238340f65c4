// What a capture holds, as plain data. docs/reference/concepts.md says what each figure means.
//
// Times are nanoseconds since the run's start unless they are durations. Texts are the program's own bytes:
// they need not be UTF-8, and an empty one means "not known".
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "capture/model/annotation_model.hpp"
#include "capture/model/device_model.hpp"
#include "capture/model/gpu_model.hpp"
#include "capture/model/heap_model.hpp"
#include "capture/model/holder_model.hpp"
#include "capture/model/memory_model.hpp"
#include "capture/model/role_model.hpp"
#include "capture/model/source_file.hpp"
#include "capture/model/stack_model.hpp"

namespace memtally::capture {

/// The processes of one capture are numbered from 0, in the order in which they were seen.
enum class ProcessId : uint32_t {};

enum class Ending : uint8_t {
  running,       ///< The recording is still going on, or was cut short.
  exited,        ///< See `exit_status`.
  signalled,     ///< See `signal`.
  replaced,      ///< By exec: the next image with this pid goes on.
  vanished,      ///< It is gone, and nobody that was recorded learnt how.
  left_running,  ///< It outlived `--linger`.
  detached,      ///< An attach ended, as it was meant to, and the process ran on.
};

/// Single records. They have a fixed budget, past which the shortest or smallest are dropped and counted.
struct Trace {
  std::vector<Span> spans;
  uint64_t dropped_spans = 0;
  std::vector<LargeBlock> large_blocks;
  uint64_t dropped_large_blocks = 0;
};

/// One process image: a pid from its start or an exec to its end or the next exec.
struct Process {
  ProcessId id{};
  std::optional<ProcessId> parent;  ///< The image that forked or spawned it, or that it replaced.
  int32_t pid = 0;
  int32_t parent_pid = 0;
  std::vector<std::string> command;
  std::string executable;
  std::string name;          ///< What its launcher or it calls itself: "rank 1", "ray::Trainer".
  std::optional<int> rank;   ///< If a launcher inside the job gave it one.
  bool forked = false;       ///< It began as a copy of its parent, not by exec.
  bool attached = false;     ///< It was already running, so only what it allocated from then on is known.
  std::string allocator;     ///< "glibc", "jemalloc", "tcmalloc", "mimalloc" or a library's file name.
  std::string not_recorded;  ///< Why it has nothing but RSS. Empty if it was recorded.
  uint64_t start_ns = 0;
  uint64_t end_ns = 0;  ///< While it runs: the time of the last commit.
  Ending ending = Ending::running;
  std::optional<int> exit_status;  ///< As a shell gives it: 128 plus the signal for a killed process.
  int signal = 0;
  bool oom_killed = false;
  uint64_t lost_events = 0;
  /// At least this many. They are apart from `lost_events`, since they cast no doubt on the host's figures.
  /// If device memory is missing too, `device_gaps` says so.
  uint64_t lost_device_events = 0;
  std::vector<std::string> warnings;

  Heap host;  ///< Its timeline is stored with the process's, so only the reader fills that in.
  /// The heaps of `devices`, in the same order, and then all others.
  std::vector<Heap> named_heaps;

  /// It was one of a crowd of alike processes, so it has a coarse timeline, few files and no spans.
  bool is_summarised = false;
  /// Not zero if stacks were folded. Outside imports, each of those had asked for less than this.
  uint64_t folded_below_bytes = 0;

  /// Each is a reason why some of its allocations were not seen, such as "it loaded a library with dlmopen".
  /// Its heap figures are then incomplete. Its RSS is still right.
  std::vector<std::string> heap_gaps;

  uint64_t peak_rss_bytes = 0;  ///< The kernel's high-water mark, as last seen. 0 means "not recorded".
  /// The mark was read at the process's very end or from wait4, rather than at the last poll.
  bool peak_rss_is_final = false;
  std::vector<TimelinePoint> timeline;
  std::optional<PeakRssSnapshot> peak_snapshot;
  std::vector<RssSnapshot> snapshots;  ///< Along the timeline, the peak's included.

  std::optional<LimitMet> limit_met;
  /// For a forked child: the bytes of its parent's blocks that it no longer shares, by the parent's stacks.
  std::vector<StackValue> copied;
  /// What Python's cycle collector freed in its largest collection, and how many freed at least half as much.
  std::vector<StackValue> collected;
  uint64_t large_collections = 0;

  Looks looks;

  uint64_t step_count = 0;
  std::vector<StepMark> steps;  ///< All of them, or evenly thinned.
  std::vector<Operation> operations;
  std::vector<StackValue>
      operation_time;  ///< Self time. Each stack ends in a marker that names the operation.
  Buffers buffers;
  std::vector<TensorRoles> roles;  ///< Of the host and of each device that had PyTorch's tensors.
  std::vector<GpuMemory> gpus;
  std::vector<Counter> counters;
  std::vector<Device> devices;
  std::vector<DeviceGap> device_gaps;
  Trace trace;
};

/// The last reading of the job's memory cgroup, version 1 or 2.
struct CgroupMemory {
  uint64_t time_ns = 0;
  uint64_t current_bytes = 0;  ///< All that counts towards the limit, page cache and tmpfs included.
  uint64_t oom_kills = 0;      ///< Processes that the kernel killed in it during the run, for lack of memory.
  std::vector<std::pair<std::string, uint64_t>> stat;  ///< From memory.stat, under the kernel's own names.
};

/// One `memtally run`.
struct Run {
  std::string memtally_version;
  std::vector<std::string> command;
  std::string directory;  ///< Where it was started.
  std::string host;
  std::optional<int> rank;
  uint64_t start_unix_ns = 0;
  uint64_t duration_ns = 0;
  uint64_t sample_bytes = 0;                ///< Not zero: figures of small heap blocks are estimates.
  uint64_t object_sample_bytes = 64 << 10;  ///< The mean distance between samples of Python's small objects.
  bool finished = false;     ///< False while it is being written, and for good if the collector died.
  uint64_t lost_events = 0;  ///< Those that belong to no known process.
  std::vector<std::string> warnings;
  uint64_t peak_pss_bytes = 0;
  uint64_t peak_pss_time_ns = 0;
  std::optional<uint64_t> memory_limit_bytes;  ///< The cgroup's.
  uint64_t snapshot_time_ns = 0;               ///< How long the snapshots of RSS took in all.
  /// The kernel's ru_maxrss over all descendants that were waited for. No such process had a higher RSS, even
  /// one that lived between two polls.
  std::optional<uint64_t> kernel_peak_rss_bytes;
  std::optional<uint64_t> peak_pss_bound_bytes;  ///< The job's PSS was never above this.
  std::optional<CgroupMemory> cgroup;
  std::string stop_reason;  ///< Why recording stopped before the job ended. Empty if it did not.
  /// Files and folders that an installer put outside the usual places, as `pip install --target` does.
  std::vector<std::string> installed_paths;
  /// Where a look can be asked for while the job runs. Empty unless it was recorded with --holders.
  std::string look_directory;
  /// The user's files that are known to hold the code that ran.
  std::vector<SourceFile> sources;
};

struct Capture {
  Run run;
  std::vector<Module> modules;         ///< Indexed by ModuleId; the first stands for "none".
  std::vector<Frame> frames;           ///< Indexed by FrameId.
  std::vector<base::StackNode> nodes;  ///< Indexed by StackId; the first is the empty stack.
  std::vector<Process> processes;      ///< Indexed by ProcessId.
  int format = 0;                      ///< The version of the file that it was read from.
};

/// What has changed since the last commit.
struct Update {
  Run run;
  std::vector<std::pair<ModuleId, Module>> modules;
  std::vector<std::pair<FrameId, Frame>> frames;  ///< A native frame may come again, once it has names.
  StackId first_node{};
  std::vector<base::StackNode> nodes;  ///< New ones, with consecutive ids.
  /// Each replaces the process with its id, except that `host.stacks` holds only the rows that have changed.
  /// Once a process has been committed as ended, its figures by stack stay as they are.
  std::vector<Process> processes;
};

}  // namespace memtally::capture
