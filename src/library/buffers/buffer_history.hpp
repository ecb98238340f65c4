// A BufferLog without its lock, clock and live stacks: the rules of a buffer's life, and the entries.
#pragma once

#include <absl/container/btree_set.h>

#include <cstdint>
#include <deque>
#include <optional>
#include <string_view>
#include <vector>

#include "accounting/live_buffers.hpp"
#include "library/buffers/id_set.hpp"
#include "memtally/buffer_log.hpp"

namespace memtally::library {

/// Who caused an event, and when.
struct EventContext {
  Stack stack;
  int32_t thread = 0;
  uint64_t timestamp_ns = 0;
};

/// Each function is that of BufferLog.
class BufferHistory {
 public:
  void set_max_history(size_t entries);

  void create(BufferInfo buffer, const EventContext& context);
  /// Returns the anomaly, if it was one.
  std::optional<BufferAnomaly::Kind> destroy(uint64_t id, const EventContext& context);
  void annotate(uint64_t id, std::string_view label, const EventContext& context);
  void set_reference(uint64_t id, uint64_t holder, bool holds, const EventContext& context);
  void create_pool(uint64_t id, const PoolInfo& pool) { buffers_.create_pool(id, pool.device, pool); }
  void destroy_pool(uint64_t id, const EventContext& context);

  BufferList alive(bool at_peak) const;
  BufferList destroyed() const;
  bool is_destroyed(uint64_t id) const;
  std::vector<uint64_t> references(uint64_t id) const;
  uint64_t peak_bytes(std::string_view device) const { return buffers_.peak_bytes(device); }
  std::vector<PoolUsage> pools() const;

  const std::deque<BufferEntry>& entries() const { return entries_; }
  uint64_t dropped_entries() const { return dropped_entries_; }
  const std::deque<BufferAnomaly>& anomalies() const { return anomalies_; }
  uint64_t anomaly_count() const { return anomaly_count_; }

 private:
  struct Buffer {
    uint64_t counted_bytes() const { return creation.view_of ? 0 : creation.bytes; }

    BufferEntry creation;
    absl::btree_set<uint64_t> references;
  };

  BufferEntry entry_for(BufferInfo buffer, std::string_view status, const EventContext& context);
  BufferInfo as_it_is_now(uint64_t id) const;
  void append(BufferEntry entry);
  BufferAnomaly::Kind note(BufferAnomaly::Kind kind, BufferEntry entry);
  void apply_cap();

  accounting::LiveBuffers<uint64_t, Buffer, PoolInfo> buffers_;
  IdSet used_ids_;  ///< Outlasts the history, so that a cap hides no anomaly.
  BufferList destroyed_totals_;
  std::deque<BufferEntry> entries_;
  std::deque<BufferAnomaly> anomalies_;
  size_t max_history_ = 100'000;
  uint64_t sequence_ = 0;
  uint64_t dropped_entries_ = 0;
  uint64_t anomaly_count_ = 0;
};

}  // namespace memtally::library
