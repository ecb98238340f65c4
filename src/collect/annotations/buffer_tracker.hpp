// One process's buffers and the pools that they lie in. The pools of one name are a heap, and so are the
// buffers of one source that lie in no pool.
//
// The host and each device have an exact peak of their own, and a view is never summed. An event costs a
// hash look-up or two: alike buffers are grouped only by `fill`. Memory follows the number of live buffers,
// up to a bound, and what a bound costs becomes a warning.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/container/inlined_vector.h>

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "accounting/live_buffers.hpp"
#include "capture/model/model.hpp"
#include "collect/annotations/buffer_listener.hpp"
#include "collect/annotations/operation_tracker.hpp"
#include "collect/heap/named_heaps.hpp"
#include "collect/process/event.hpp"
#include "wire/annotations.hpp"

namespace memtally::collect {

/// The pools that a run's processes have declared, since a forked child uses those of its parent.
using PoolDirectory = absl::flat_hash_map<std::pair<wire::Source, uint64_t>, capture::Pool>;

class BufferTracker {
 public:
  struct Limits {
    size_t live_buffers = 2'000'000;
    size_t live_pools = 100'000;
    size_t pool_names = 1'000;
    size_t devices = 256;
    size_t groups = 10'000;  ///< In each list. The smallest of any more are merged, so totals stay exact.
  };
  static constexpr std::string_view kOtherBuffers = "[smaller buffers]";
  static constexpr std::string_view kOtherPools = "[other pools]";

  BufferTracker(const OperationTracker& operations, NamedHeaps& heaps)
      : operations_(operations), heaps_(heaps) {}
  BufferTracker(const OperationTracker& operations, NamedHeaps& heaps, Limits limits)
      : operations_(operations), heaps_(heaps), limits_(limits) {}

  /// Without this, it knows only the pools that it has seen created.
  void share_pools(PoolDirectory& directory, bool is_forked) {
    directory_ = &directory;
    is_forked_ = is_forked;
  }

  void set_tensor_listener(BufferListener& listener) { listener_ = &listener; }

  /// For Family::buffer.
  void on_event(const Event& event);

  // For a tracker that derives buffers from events of its own. It takes only the stack and the thread from
  // an `event`.
  using Key = std::pair<wire::Source, uint64_t>;
  void create_buffer(const wire::BufferCreated& message, const Event& event);
  void destroy_buffer(const Key& key);
  /// Adds the pool, or gives it its new size.
  void set_pool(const Key& key, const capture::Pool& pool);
  /// A request that the heap of those buffers could not meet.
  void record_failure(const wire::BufferCreated& request, const Event& event, uint64_t now_ns);

  /// For a BufferAdopted that lies in the mapping of a file.
  void adopt(const Event& event, uint64_t mapping_address, uint64_t mapping_bytes);
  void on_unmapped(uint64_t address) { destroy_pool({wire::Source::torch, address}); }

  /// Whether the heap block with that address and size is a tensor's data, or that of an array without
  /// objects.
  bool has_only_numbers(uint64_t address, uint64_t bytes) const;

  /// Fills `buffers`, and adds to `warnings` and `lost_events`.
  void fill(capture::Process& process) const;

 private:
  /// The pools of one name on one device.
  struct PoolTotals {
    capture::Pool most;
    uint64_t reserved_bytes = 0;
    NamedHeap* heap = nullptr;
  };

  struct LivePool {
    PoolTotals* totals = nullptr;
    uint64_t bytes = 0;
  };

  struct Buffer {
    uint64_t counted_bytes() const { return is_view ? 0 : bytes; }
    /// PyTorch lays flat bytes over a storage whenever it copies one, which says nothing of what it holds.
    bool is_bare() const { return dtype.empty() || (dtype == "u8" && shape.size() == 1); }
    void describe(const auto& message);

    uint64_t bytes = 0;
    PoolTotals* pool = nullptr;
    NamedHeap* heap = nullptr;  ///< Null for a view.
    NamedHeap::Block block;
    base::StackId stack{};
    bool is_view = false;
    bool has_shape = false;
    bool is_pinned = false;
    absl::InlinedVector<int64_t, 4> shape;
    std::string name;
    std::string dtype;
    std::string operation;
  };

  void create_pool(const Event& event);
  void add_pool(const Key& key, const capture::Pool& pool);
  static void reserve(LivePool& live, const capture::Pool& pool);
  void inherit_pool(const Key& key);
  void destroy_pool(const Key& key);
  PoolTotals* totals_for(std::string_view name, std::string_view device);
  NamedHeap& unpooled_heap(wire::Source source, const std::string& device);
  bool admits(std::string_view device);
  void merge_smallest(std::vector<capture::BufferGroup>& groups) const;

  const OperationTracker& operations_;
  NamedHeaps& heaps_;
  Limits limits_;
  PoolDirectory* directory_ = nullptr;
  BufferListener* listener_ = nullptr;
  bool is_forked_ = false;
  accounting::LiveBuffers<Key, Buffer, LivePool> buffers_;
  std::map<std::pair<std::string_view, std::string>, NamedHeap*> unpooled_;  ///< By name and device.
  std::map<std::pair<std::string, std::string>, PoolTotals> pool_totals_;    ///< By name and device.
  absl::flat_hash_set<std::string> devices_;
  absl::btree_map<base::StackId, uint64_t> pinned_bytes_;
  uint64_t created_ = 0;
  uint64_t anomalies_ = 0;
  uint64_t refused_ = 0;
  uint64_t unnamed_pools_ = 0;
};

}  // namespace memtally::collect
