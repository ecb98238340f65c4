// Which buffers a runtime holds, who made them, and what went wrong. See docs/library/buffer-log.md.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "memtally/abi.hpp"
#include "memtally/buffer_entry.hpp"
#include "memtally/clock.hpp"
#include "memtally/stack_tree.hpp"

namespace memtally {
namespace library {
class LogState;
}

/// Some of a log's buffers. The totals are exact even if `entries` has lost some to the history's cap.
struct MEMTALLY_ABI_CONTAINER BufferList {
  std::vector<BufferEntry> entries;              ///< In sequence order.
  uint64_t count = 0;                            ///< Of buffers and views.
  uint64_t bytes = 0;                            ///< On the host, without views.
  std::map<std::string, uint64_t> device_bytes;  ///< The same on each device.
};

/// A pool that is alive. Its `bytes` are reserved; its buffers are what is used of them.
struct MEMTALLY_ABI_STRING PoolUsage : PoolInfo {
  uint64_t id = 0;               ///< As create_pool returned it.
  uint64_t used_bytes = 0;       ///< Its live buffers, without views.
  uint64_t peak_used_bytes = 0;  ///< The most that they have been.
};

/// A call that broke the rules of a buffer's life.
struct MEMTALLY_ABI_CONTAINER BufferAnomaly {
  /// The rule. Only `still_referenced` takes effect all the same.
  enum class Kind : uint8_t {
    created_twice,     ///< The id has been used before.
    destroyed_twice,   ///< The buffer was destroyed before.
    unknown_id,        ///< No such buffer or pool was created, or it is gone.
    still_referenced,  ///< The buffer was destroyed while it had references.
  };
  Kind kind{};        ///< Which rule was broken.
  BufferEntry entry;  ///< The call that broke it.
};

/// Thread-safe, and synchronous: a query sees every call that has returned. Misuse is noted as an anomaly,
/// never thrown. Each event takes the caller's stack unless it is given another.
///
/// Under `memtally run`, buffers and pools reach the capture whether or not the log is enabled.
class BufferLog {
 public:
  /// A log that is off.
  explicit BufferLog(Clock clock = {});
  /// Ends no buffer: in a capture, those that are alive stay so.
  ~BufferLog();
  BufferLog(const BufferLog&) = delete;
  BufferLog& operator=(const BufferLog&) = delete;

  /// Switches the log on or off. While it is off it keeps what it has, and learns of nothing.
  void enable(bool enabled = true);
  /// Whether it is on.
  bool enabled() const;
  /// Keeps only the latest `entries` of the history, and as many anomalies. The default is 100,000.
  void set_max_history(size_t entries);

  /// A buffer or view has been made. Returns its id, even while the log is off.
  uint64_t create(const BufferInfo& buffer, const std::optional<Stack>& stack = {});
  /// It is gone.
  void destroy(uint64_t id, const std::optional<Stack>& stack = {});
  /// Adds an entry whose status is `label`. Throws Error if that is empty, "created" or "destroyed".
  void annotate(uint64_t id, std::string_view label, const std::optional<Stack>& stack = {});
  /// The array or view `holder` now shares the buffer. Later entries show it.
  void add_reference(uint64_t id, uint64_t holder);
  /// It no longer does.
  void remove_reference(uint64_t id, uint64_t holder);
  /// A pool has been reserved. Returns the id for BufferInfo::pool, even while the log is off.
  uint64_t create_pool(const PoolInfo& pool);
  /// It is gone, and so are the buffers that were still in it.
  void destroy_pool(uint64_t id);

  /// The creation entries of the buffers that have not been destroyed.
  BufferList alive() const;
  /// The creation entries of those that were alive at the peak of their device, or of the host.
  BufferList alive_at_peak() const;
  /// The destruction entries.
  BufferList destroyed() const;
  /// Whether the buffer has been destroyed. Throws Error if it was never created.
  bool is_destroyed(uint64_t id) const;
  /// The buffer's references now, in rising order. Throws Error if it was never created.
  MEMTALLY_ABI_CONTAINER std::vector<uint64_t> references(uint64_t id) const;
  /// The most bytes that were alive at once on `device`, or on the host.
  uint64_t peak_bytes(std::string_view device = {}) const;
  /// The pools that are alive, oldest first.
  MEMTALLY_ABI_CONTAINER std::vector<PoolUsage> pools() const;
  /// Where the buffers that are alive were created, weighted by bytes. Each device has a root of its own.
  StackTree leak_report(std::vector<std::string> trim_patterns = {}) const;

  /// The latest entries, in sequence order.
  MEMTALLY_ABI_CONTAINER std::vector<BufferEntry> history() const;
  /// How many older ones the cap has removed.
  uint64_t dropped_entries() const;
  /// The latest anomalies, in sequence order. They are not in the history unless they took effect.
  MEMTALLY_ABI_CONTAINER std::vector<BufferAnomaly> anomalies() const;
  /// How many there have been.
  uint64_t anomaly_count() const;
  /// Events that are missing because the log could not allocate. If not 0, no figure is exact.
  uint64_t lost_events() const;

 private:
  friend library::LogState;
  std::unique_ptr<library::LogState> state_;
};

}  // namespace memtally
