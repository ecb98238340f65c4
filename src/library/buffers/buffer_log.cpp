#include "memtally/buffer_log.hpp"

#include "library/buffers/log_state.hpp"
#include "library/recorder.hpp"
#include "memtally/error.hpp"

namespace memtally {
namespace library {
namespace {

/// Spread over all 64 bits, so that no two logs' ids meet. The address tells apart the copies of this library
/// that plugins bring with them.
uint64_t new_capture_offset() {
  static constinit std::atomic<uint64_t> logs;
  return unwind::extend_hash(unwind::extend_hash(0, reinterpret_cast<uintptr_t>(&logs)), ++logs);
}

}  // namespace

LogState::LogState(Clock clock) : clock_(std::move(clock)), capture_offset_(new_capture_offset()) {}

uint64_t LogState::announce(wire::BufferCreated buffer, uint64_t length, const Origin& origin) noexcept {
  const uint64_t id = buffer.id ? buffer.id : ++last_buffer_;
  // The log's own ids stay above those that callers choose, except for ones so high that none would be left.
  for (uint64_t last = last_buffer_; last < id && id <= INT64_MAX;)
    last_buffer_.compare_exchange_weak(last, id);

  buffer.id = in_capture(id);
  buffer.pool = in_capture(buffer.pool);
  buffer.is_view = buffer.view_of != 0;
  buffer.view_of = in_capture(buffer.view_of);
  buffer.has_shape = !buffer.shape.empty() || length == 1;
  send(buffer, origin.innermost());
  return id;
}

uint64_t LogState::create(const BufferInfo& buffer, const Origin& origin) noexcept {
  const uint64_t id = announce({.id = buffer.id,
                                .bytes = buffer.bytes,
                                .pool = buffer.pool,
                                .name = buffer.name,
                                .dtype = buffer.data_type,
                                .shape = buffer.shape,
                                .device = buffer.device,
                                .view_of = buffer.view_of},
                               buffer.length, origin);
  write(origin, [&](library::BufferHistory& history, const library::EventContext& context) {
    BufferInfo numbered = buffer;
    numbered.id = id;
    history.create(std::move(numbered), context);
  });
  return id;
}

void LogState::destroy(uint64_t id, const Origin& origin) noexcept {
  send(wire::BufferDestroyed{.id = in_capture(id)});
  write(origin, [&](library::BufferHistory& history, const library::EventContext& context) {
    // An unknown id is no misuse to the capture, which also knows what was created while the log was off.
    const auto anomaly = history.destroy(id, context);
    if (anomaly && anomaly != BufferAnomaly::Kind::unknown_id)
      send(wire::BufferMisused{.id = in_capture(id)});
  });
}

void LogState::set_reference(uint64_t id, uint64_t holder, bool holds, const Origin& origin) noexcept {
  write(origin, [&](auto& history, auto& context) { history.set_reference(id, holder, holds, context); });
}

uint64_t LogState::create_pool(std::string_view name, uint64_t bytes, std::string_view device,
                               const Origin& origin) noexcept {
  const uint64_t id = ++last_pool_;
  send(wire::PoolCreated{.id = in_capture(id), .bytes = bytes, .name = name, .device = device},
       origin.innermost());
  write(origin, [&](auto& history, auto&) {
    history.create_pool(id, {std::string(name), bytes, std::string(device)});
  });
  return id;
}

void LogState::destroy_pool(uint64_t id, const Origin& origin) noexcept {
  send(wire::PoolDestroyed{.id = in_capture(id)});
  write(origin, [&](auto& history, auto& context) { history.destroy_pool(id, context); });
}

}  // namespace library

using library::Origin;

BufferLog::BufferLog(Clock clock) : state_(std::make_unique<library::LogState>(std::move(clock))) {}

BufferLog::~BufferLog() = default;

void BufferLog::enable(bool enabled) { state_->enabled_ = enabled; }

bool BufferLog::enabled() const { return state_->enabled_; }

void BufferLog::set_max_history(size_t entries) { state_->history_.lock()->set_max_history(entries); }

[[gnu::noinline]] uint64_t BufferLog::create(const BufferInfo& buffer, const std::optional<Stack>& stack) {
  return state_->create(buffer, Origin(unwind::caller(), stack));
}

[[gnu::noinline]] void BufferLog::destroy(uint64_t id, const std::optional<Stack>& stack) {
  state_->destroy(id, Origin(unwind::caller(), stack));
}

[[gnu::noinline]] void BufferLog::annotate(uint64_t id, std::string_view label,
                                           const std::optional<Stack>& stack) {
  if (label.empty() || label == "created" || label == "destroyed")
    throw Error(ErrorCode::invalid_name, "a label must not be empty, \"created\" or \"destroyed\"");
  state_->write(Origin(unwind::caller(), stack),
                [&](auto& history, auto& context) { history.annotate(id, label, context); });
}

[[gnu::noinline]] void BufferLog::add_reference(uint64_t id, uint64_t holder) {
  state_->set_reference(id, holder, true, Origin(unwind::caller()));
}

[[gnu::noinline]] void BufferLog::remove_reference(uint64_t id, uint64_t holder) {
  state_->set_reference(id, holder, false, Origin(unwind::caller()));
}

[[gnu::noinline]] uint64_t BufferLog::create_pool(const PoolInfo& pool) {
  return state_->create_pool(pool.name, pool.bytes, pool.device, Origin(unwind::caller()));
}

[[gnu::noinline]] void BufferLog::destroy_pool(uint64_t id) {
  state_->destroy_pool(id, Origin(unwind::caller()));
}

BufferList BufferLog::alive() const { return state_->history_.lock()->alive(/*at_peak=*/false); }

BufferList BufferLog::alive_at_peak() const { return state_->history_.lock()->alive(/*at_peak=*/true); }

BufferList BufferLog::destroyed() const { return state_->history_.lock()->destroyed(); }

bool BufferLog::is_destroyed(uint64_t id) const { return state_->history_.lock()->is_destroyed(id); }

std::vector<uint64_t> BufferLog::references(uint64_t id) const {
  return state_->history_.lock()->references(id);
}

uint64_t BufferLog::peak_bytes(std::string_view device) const {
  return state_->history_.lock()->peak_bytes(device);
}

std::vector<PoolUsage> BufferLog::pools() const { return state_->history_.lock()->pools(); }

StackTree BufferLog::leak_report(std::vector<std::string> trim_patterns) const {
  StackTree tree(StackTree::Unit::bytes, std::move(trim_patterns));
  for (const BufferEntry& entry : alive().entries) {
    if (entry.view_of) continue;
    if (entry.device.empty()) {
      tree.record(entry.bytes, entry.stack);
      continue;
    }
    std::vector<Frame> frames = entry.stack.frames();
    frames.insert(frames.begin(), {.function = "[on " + entry.device + "]"});
    tree.record(entry.bytes, Stack(std::move(frames)));
  }
  return tree;
}

std::vector<BufferEntry> BufferLog::history() const {
  const auto history = state_->history_.lock();
  return {history->entries().begin(), history->entries().end()};
}

uint64_t BufferLog::dropped_entries() const { return state_->history_.lock()->dropped_entries(); }

std::vector<BufferAnomaly> BufferLog::anomalies() const {
  const auto history = state_->history_.lock();
  return {history->anomalies().begin(), history->anomalies().end()};
}

uint64_t BufferLog::anomaly_count() const { return state_->history_.lock()->anomaly_count(); }

uint64_t BufferLog::lost_events() const { return state_->lost_events_; }

}  // namespace memtally
