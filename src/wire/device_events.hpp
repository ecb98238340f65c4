// What a device API's adapter, or a runtime through the library, says about devices.
// Times are CLOCK_MONOTONIC nanoseconds unless a field says otherwise.
#pragma once

#include "wire/message.hpp"

namespace memtally::wire {

enum class DeviceApi : uint8_t { opencl, cuda };

/// `memtally run --no-kernels` sets this to 1.
constexpr const char* kNoKernelsVariable = "MEMTALLY_NO_KERNELS";

/// In place of a device's handle, for work that is done before any device is chosen.
constexpr uint64_t kNoDevice = ~uint64_t{0};

/// Sent with a stack. One DeviceEvent of a runtime's DeviceStatistics.
struct RuntimeDeviceEvent {
  static constexpr Kind kKind = kind_in(Family::device, 0);
  std::string_view device;
  std::string_view api;
  uint8_t kind = 0;
  uint64_t end_ns = 0;
  uint64_t time_ns = 0;
  uint64_t bytes = 0;
  std::string_view operation;
  uint64_t block = 0;
  bool shadow = false;
  bool converted = false;
  bool by_size = false;
  uint64_t copy_time_ns = 0;
  void fields(auto& visit) {
    visit(device, api, kind, end_ns, time_ns, bytes, operation, block, shadow, converted, by_size,
          copy_time_ns);
  }
};

struct RuntimeOperationCount {
  static constexpr Kind kKind = kind_in(Family::device, 1);
  std::string_view device;
  std::string_view api;
  uint64_t count = 0;
  void fields(auto& visit) { visit(device, api, count); }
};

struct DeviceApiState {
  static constexpr Kind kKind = kind_in(Family::device, 2);
  enum class State : uint8_t {
    started,
    finished,      ///< Everything that the driver held back has been delivered.
    failed,        ///< The program uses the API, and nothing will be recorded.
    partial,       ///< The program uses a part of it that is not recorded.
    stopped,       ///< Nothing more will be recorded, so what becomes of the live blocks is not known.
    work_stopped,  ///< No more kernels and copies will be recorded, but memory will.
    started_without_work,  ///< In place of `started`, if the user asked for memory alone.
  };
  DeviceApi api{};
  State state{};
  std::string_view detail;  ///< Why it failed, is partial or stopped.
  void fields(auto& visit) { visit(api, state, detail); }
};

struct DeviceNamed {
  static constexpr Kind kKind = kind_in(Family::device, 3);
  DeviceApi api{};
  uint64_t device = 0;
  uint64_t root = 0;  ///< The device that it is a partition of, or itself.
  std::string_view name;
  std::string_view uuid;  ///< As capture::Device has it, or empty.
  void fields(auto& visit) { visit(api, device, root, name, uuid); }
};

struct DeviceStartup {
  static constexpr Kind kKind = kind_in(Family::device, 4);
  DeviceApi api{};
  uint64_t device = kNoDevice;
  uint64_t time_ns = 0;
  bool is_library = false;  ///< It built or loaded kernels.
  void fields(auto& visit) { visit(api, device, time_ns, is_library); }
};

enum class DeviceMemory : uint8_t {
  device,
  pinned,    ///< Host memory that the driver allocated.
  borrowed,  ///< The program's own host memory, lent to the driver.
};

/// What a block's id is. Ids of different kinds may be equal.
enum class BlockName : uint8_t {
  address,
  handle,  ///< The block lives until its last reference and its last mapping are gone.
  lent_address,
};

/// Sent with a stack.
struct DeviceAllocated {
  static constexpr Kind kKind = kind_in(Family::device, 5);
  DeviceApi api{};
  uint64_t device = 0;
  BlockName name{};
  uint64_t id = 0;
  DeviceMemory memory{};
  uint64_t bytes = 0;
  uint64_t begin_ns = 0;
  uint64_t end_ns = 0;
  bool failed = false;
  uint64_t context = 0;  ///< If not zero, the block ends with this context.
  uint64_t graph = 0;    ///< If not zero, it happens each time that this graph is launched, and not now.
  uint64_t source = 0;   ///< A pool or a stream. If it has been placed, that overrules `device`.
  void fields(auto& visit) {
    visit(api, device, name, id, memory, bytes, begin_ns, end_ns, failed, context, graph, source);
  }
};

/// An unknown id is ignored: the block is older than the recording, or another process's.
struct DeviceFreed {
  static constexpr Kind kKind = kind_in(Family::device, 6);
  DeviceApi api{};
  BlockName name{};
  uint64_t id = 0;
  uint64_t begin_ns = 0;  ///< A block that is younger than this is not the one meant.
  uint64_t end_ns = 0;
  uint64_t graph = 0;
  void fields(auto& visit) { visit(api, name, id, begin_ns, end_ns, graph); }
};

/// A step in the life of CUDA's virtual memory, contexts, graphs, pools and streams.
struct DeviceObjectChanged {
  static constexpr Kind kKind = kind_in(Family::device, 7);
  enum class Change : uint8_t {
    mapped,             ///< `handle` at `address`, for `bytes`.
    unmapped,           ///< Every mapping in the `bytes` from `address`.
    retained,           ///< `handle` is one more reference to what is mapped at `address`.
    context_destroyed,  ///< `handle`.
    graph_copied,       ///< `handle`, executable or not, now does what the graph `address` does.
    graph_launched,     ///< `handle`.
    graph_destroyed,    ///< `handle`, executable or not.
    node_created,       ///< Sent with a stack. `handle` is the id of a graph's node.
    node_cloned,        ///< `handle` is a copy of the node `address`.
    source_placed,  ///< The pool or stream `handle` is on the device `address`, or on the host for kNoDevice.
    source_destroyed,  ///< `handle`.
  };
  Change change{};
  uint64_t handle = 0;
  uint64_t address = 0;
  uint64_t bytes = 0;
  void fields(auto& visit) { visit(change, handle, address, bytes); }
};

/// The size that one of the driver's own memory pools has now.
struct DevicePoolSized {
  static constexpr Kind kKind = kind_in(Family::device, 8);
  DeviceApi api{};
  uint64_t device = 0;
  uint64_t pool = 0;
  uint64_t bytes = 0;
  void fields(auto& visit) { visit(api, device, pool, bytes); }
};

enum class DeviceWork : uint8_t {
  kernel,
  upload,
  download,
  copy,
  fill,
  map,
  placement,  ///< An unmapping or a migration: it has a time, and is not counted.
};

/// Sent with a stack. A command is counted now, since its time may never come.
struct DeviceEnqueued {
  static constexpr Kind kKind = kind_in(Family::device, 9);
  DeviceApi api{};
  uint64_t device = 0;
  uint64_t queue = 0;
  uint64_t id = 0;  ///< Unique among those that wait for a time. 0 for work that the device does not time.
  DeviceWork work{};
  uint64_t bytes = 0;
  uint64_t begin_ns = 0;  ///< Of the call that enqueued it.
  uint64_t end_ns = 0;
  std::string_view kernel;
  /// For a copy between plain pointers, whose direction depends on which of them are in device blocks.
  uint64_t source = 0;
  uint64_t destination = 0;
  void fields(auto& visit) {
    visit(api, device, queue, id, work, bytes, begin_ns, end_ns, kernel, source, destination);
  }
};

/// On the device's own clock. All are zero if the command failed or has no times.
struct DeviceCompleted {
  static constexpr Kind kKind = kind_in(Family::device, 10);
  uint64_t id = 0;
  uint64_t queued = 0;
  uint64_t start = 0;
  uint64_t end = 0;
  void fields(auto& visit) { visit(id, queued, start, end); }
};

/// Sent with a stack. A call that may lead to any number of DeviceActivity events.
struct DeviceCalled {
  static constexpr Kind kKind = kind_in(Family::device, 11);
  uint32_t correlation = 0;
  bool withdrawn = false;  ///< It turned out to give the device nothing to do.
  bool launches = false;   ///< An activity must follow, or one was lost. Not so for an empty copy or graph.
  void fields(auto& visit) { visit(correlation, withdrawn, launches); }
};

/// Work that the driver reports afterwards, in any order.
struct DeviceActivity {
  static constexpr Kind kKind = kind_in(Family::device, 12);
  DeviceApi api{};
  uint64_t device = 0;
  uint64_t queue = 0;
  uint32_t correlation = 0;
  DeviceWork work{};
  uint64_t bytes = 0;
  uint64_t begin_ns = 0;  ///< Both are zero if it has no times.
  uint64_t end_ns = 0;
  std::string_view
      kernel;  ///< It may be mangled. It is left out if it has come before with this `kernel_id`.
  uint64_t kernel_id = 0;
  uint64_t node = 0;   ///< The node of a graph that did it, if any.
  uint64_t count = 1;  ///< The driver may report a batch of copies as one.
  void fields(auto& visit) {
    visit(api, device, queue, correlation, work, bytes, begin_ns, end_ns, kernel, kernel_id, node, count);
  }
};

/// Records that the driver had no room for.
struct DeviceRecordsDropped {
  static constexpr Kind kKind = kind_in(Family::device, 13);
  uint64_t count = 0;
  void fields(auto& visit) { visit(count); }
};

}  // namespace memtally::wire
