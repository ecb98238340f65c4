#include "library/buffers/buffer_history.hpp"

#include <algorithm>
#include <iterator>

#include "memtally/error.hpp"

namespace memtally::library {
namespace {

using AnomalyKind = BufferAnomaly::Kind;

void add_to_totals(BufferList& list, const BufferInfo& buffer) {
  ++list.count;
  if (!buffer.view_of)
    (buffer.device.empty() ? list.bytes : list.device_bytes[buffer.device]) += buffer.bytes;
}

}  // namespace

void BufferHistory::set_max_history(size_t entries) {
  max_history_ = entries;
  apply_cap();
}

void BufferHistory::create(BufferInfo buffer, const EventContext& context) {
  if (!buffer.view_of) {
    buffer.strides.clear();
    buffer.array_kind.clear();
  }
  absl::btree_set<uint64_t> references(buffer.references.begin(), buffer.references.end());
  buffer.references.assign(references.begin(), references.end());
  auto* const pool = buffers_.find_pool(buffer.pool);
  if (buffer.device.empty()) buffer.device = buffers_.inherited_device(pool, buffer.view_of);

  BufferEntry entry = entry_for(std::move(buffer), "created", context);
  if (used_ids_.contains(entry.id)) {
    note(AnomalyKind::created_twice, std::move(entry));
    return;
  }
  used_ids_.insert(entry.id);
  if (Buffer* viewed = buffers_.find(entry.view_of)) viewed->references.insert(entry.id);
  buffers_.create(entry.id, entry.device, pool, {entry, std::move(references)});
  append(std::move(entry));
}

std::optional<AnomalyKind> BufferHistory::destroy(uint64_t id, const EventContext& context) {
  BufferEntry entry = entry_for(as_it_is_now(id), "destroyed", context);
  if (!buffers_.destroy(id)) {
    const AnomalyKind kind = used_ids_.contains(id) ? AnomalyKind::destroyed_twice : AnomalyKind::unknown_id;
    return note(kind, std::move(entry));
  }
  if (Buffer* viewed = buffers_.find(entry.view_of)) viewed->references.erase(id);
  add_to_totals(destroyed_totals_, entry);
  std::optional<AnomalyKind> anomaly;
  if (!entry.references.empty()) anomaly = note(AnomalyKind::still_referenced, entry);
  append(std::move(entry));
  return anomaly;
}

void BufferHistory::annotate(uint64_t id, std::string_view label, const EventContext& context) {
  BufferEntry entry = entry_for(as_it_is_now(id), label, context);
  if (used_ids_.contains(id)) return append(std::move(entry));
  note(AnomalyKind::unknown_id, std::move(entry));
}

void BufferHistory::set_reference(uint64_t id, uint64_t holder, bool holds, const EventContext& context) {
  Buffer* buffer = buffers_.find(id);
  if (!buffer) {
    const char* const status = holds ? "add_reference" : "remove_reference";
    note(AnomalyKind::unknown_id, entry_for({.id = id, .references = {holder}}, status, context));
  } else if (holds) {
    buffer->references.insert(holder);
  } else {
    buffer->references.erase(holder);
  }
}

void BufferHistory::destroy_pool(uint64_t id, const EventContext& context) {
  if (buffers_.find_pool(id))
    return buffers_.destroy_pool(id, [&](uint64_t buffer) { destroy(buffer, context); });
  note(AnomalyKind::unknown_id, entry_for({.pool = id}, "destroy_pool", context));
}

BufferList BufferHistory::alive(bool at_peak) const {
  BufferList list;
  buffers_.for_each([&](const Buffer& buffer, const std::string&, bool is_alive, bool was_at_peak) {
    if (at_peak ? was_at_peak : is_alive) add_to_totals(list, list.entries.emplace_back(buffer.creation));
  });
  std::sort(list.entries.begin(), list.entries.end(),
            [](auto& a, auto& b) { return a.sequence < b.sequence; });
  return list;
}

BufferList BufferHistory::destroyed() const {
  BufferList list = destroyed_totals_;
  std::copy_if(entries_.begin(), entries_.end(), std::back_inserter(list.entries),
               [](const BufferEntry& entry) { return entry.status == "destroyed"; });
  return list;
}

bool BufferHistory::is_destroyed(uint64_t id) const {
  if (!used_ids_.contains(id))
    throw Error(ErrorCode::unknown_buffer,
                "no buffer " + std::to_string(id) + " was created while the log was on");
  return !buffers_.find(id);
}

std::vector<uint64_t> BufferHistory::references(uint64_t id) const {
  return is_destroyed(id) ? std::vector<uint64_t>() : as_it_is_now(id).references;
}

std::vector<PoolUsage> BufferHistory::pools() const {
  std::vector<PoolUsage> usages;
  usages.reserve(buffers_.pools().size());
  for (const auto& [id, pool] : buffers_.pools())
    usages.push_back({pool.data, id, pool.used.live_bytes(), pool.used.peak_bytes()});
  return usages;
}

BufferEntry BufferHistory::entry_for(BufferInfo buffer, std::string_view status,
                                     const EventContext& context) {
  return {std::move(buffer), std::string(status),  context.stack,
          context.thread,    context.timestamp_ns, ++sequence_};
}

BufferInfo BufferHistory::as_it_is_now(uint64_t id) const {
  const Buffer* buffer = buffers_.find(id);
  if (!buffer) return {.id = id};
  BufferInfo info = buffer->creation;
  info.references.assign(buffer->references.begin(), buffer->references.end());
  return info;
}

void BufferHistory::append(BufferEntry entry) {
  entries_.push_back(std::move(entry));
  apply_cap();
}

AnomalyKind BufferHistory::note(AnomalyKind kind, BufferEntry entry) {
  ++anomaly_count_;
  anomalies_.push_back({kind, std::move(entry)});
  apply_cap();
  return kind;
}

void BufferHistory::apply_cap() {
  for (; entries_.size() > max_history_; ++dropped_entries_) entries_.pop_front();
  while (anomalies_.size() > max_history_) anomalies_.pop_front();
}

}  // namespace memtally::library
