// Heaps: whatever hands out blocks of memory, on the host or on a device.
//
// Every process has the heap "host", which is malloc and its own anonymous mappings. Each device is a heap,
// and so is each pool or allocator that a runtime reports. Heaps nest, so their figures are never added:
//
//     host      256 MiB, one vector             cuda:0         8 GiB, a few segments
//     └ kv      150 MiB, in 75 blocks of it     └ kv@cuda:0    6 GiB, in 3,000 blocks of those
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "capture/model/checkpoints.hpp"
#include "capture/model/stack_model.hpp"

namespace memtally::capture {

constexpr std::string_view kHostHeap = "host";

struct HeapTotals {
  uint64_t allocations = 0;
  uint64_t allocated_bytes = 0;
  uint64_t peak_bytes = 0;     ///< Live at the instant of the heap's highest total.
  uint64_t leaked_bytes = 0;   ///< Live at the end, or at the last commit.
  uint64_t temporary = 0;      ///< Blocks freed before their thread's next allocation.
  uint64_t leaked_blocks = 0;  ///< The number of blocks in `leaked_bytes`.
  bool operator==(const HeapTotals&) const = default;

  HeapTotals& operator+=(const HeapTotals& other) {
    allocations += other.allocations;
    allocated_bytes += other.allocated_bytes;
    peak_bytes += other.peak_bytes;
    leaked_bytes += other.leaked_bytes;
    temporary += other.temporary;
    leaked_blocks += other.leaked_blocks;
    return *this;
  }
};

struct StackTotals {
  StackId stack{};
  HeapTotals totals;
};

/// The requests of one stack that were refused.
struct FailedRequest {
  StackId stack{};
  uint64_t count = 0;
  uint64_t bytes = 0;       ///< The last request's size.
  uint64_t time_ns = 0;     ///< When it was made.
  uint64_t live_bytes = 0;  ///< The heap's total at that time.
  /// Each was tried again at once, with success. Only devices tell, and a stack can have a row of each kind.
  bool is_recovered = false;
};

/// Requests that fail within this time of each other have one cause.
constexpr uint64_t kFailuresTogetherNs = 1'000'000'000;

/// The limit of the system's that refused the largest of a process's last requests.
struct LimitMet {
  enum class Kind : uint8_t { mappings, address_space, data, overcommit };
  Kind kind{};
  uint64_t allowed = 0;  ///< A count for `mappings`, and otherwise bytes, as are the next two.
  uint64_t used = 0;
  StackId stack{};  ///< The one that used most of it.
  uint64_t used_by_stack = 0;
};

/// What a series of a heap's history measures. Those from `filling` on are of the host's heap only, and are
/// not in its totals.
enum class SeriesKind : uint8_t {
  blocks,
  sampled,        ///< Python's small objects.
  import,         ///< What is allocated while Python imports a library.
  arena,          ///< What an inner allocator holds that no line answers for.
  rare,           ///< The stack rose only once or twice, but many others did so too.
  filling,        ///< The resident pages of large blocks and mappings that are touched bit by bit.
  thread_stacks,  ///< The resident stacks of the threads that the stack started.
  segments,       ///< Shared memory in /dev/shm, in memfds or from System V.
  processes,      ///< The private memory of the live processes that the stack started.
  anonymous,      ///< All of the process's resident anonymous memory. Its stack is the empty one.
};

/// Live bytes over the run, for the stacks that rose often enough to be suspected of growing.
struct History {
  struct Series {
    StackId stack{};
    std::vector<uint64_t> bytes;  ///< One per window.
    SeriesKind kind = SeriesKind::blocks;
  };
  /// Where each window ends: a time, or a step's number. A window of time holds the least that was live in
  /// it, which hides temporaries; a window of steps holds what was live at its end.
  std::vector<uint64_t> window_ends;
  std::vector<uint64_t> total_bytes;  ///< The same for the whole heap.
  std::vector<Series> series;
  /// The job's processor time in each window of time. Empty if it was not recorded.
  std::vector<uint64_t> work_ns;
};

/// The most that was live in the interval that ends at `time_ns`.
struct HeapPoint {
  uint64_t time_ns = 0;
  uint64_t live_bytes = 0;
};

struct Heap {
  std::string name{kHostHeap};  ///< Unique in its process.
  std::string device;           ///< Empty for the host's memory.
  std::string parent;           ///< The name of the heap that it is carved from. Empty if none is known.
  /// Each of its blocks is also a block of its parent, as PyTorch's tensors on the host are blocks of malloc.
  bool is_subset = false;
  /// False for a device of format 1, which has no history, no temporaries and no count of live blocks.
  bool has_history = true;
  bool is_sampled = false;  ///< All its figures are estimates, even in an exact recording.

  HeapTotals totals;
  uint64_t peak_time_ns = 0;
  std::vector<StackTotals> stacks;  ///< They sum to `totals`.
  std::vector<FailedRequest> failures;
  std::vector<HeapPoint> timeline;
  History time_history;
  History step_history;  ///< Empty unless steps were marked.
  Checkpoints by_time;
  Checkpoints by_step;

  bool is_host() const { return name == kHostHeap; }
};

}  // namespace memtally::capture
