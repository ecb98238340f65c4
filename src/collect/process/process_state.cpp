#include "collect/process/process_state.hpp"

#include <fmt/core.h>
#include <sys/mman.h>

#include "collect/process/limits.hpp"
#include "wire/annotations.hpp"

namespace memtally::collect {

ProcessState::ProcessState(RunContext& run, Connection connection, ProcessListener& listener,
                           uint64_t start_ns)
    : listener_(listener),
      connection_(std::move(connection)),
      reader_(connection_.ring.get(), connection_.slots),
      work_(run.work),
      stacks_(run.stacks),
      decoder_(run.stacks, ProcFiles(connection_.pid).path("root")),
      budget_(run.stack_cost),
      heap_(stats_, run.sample_bytes),
      objects_(stacks_, stats_, arenas_, heaps_, run.object_sample_bytes),
      segments_(mappings_, gauges_, run.segments),
      snapshot_policy_(run.budgets, known_, start_ns),
      operations_(run.stacks, run.clock),
      nvml_(run.nvml),
      clock_(run.clock),
      counters_(run.clock),
      devices_(run.stacks, operations_, heaps_, run.clock, run.devices) {
  buffers_.share_pools(run.pools, connection_.hello.is_forked);
  buffers_.set_tensor_listener(roles_);
  snapshot_policy_.publish(reader_.header());
}

ProcessState::~ProcessState() { reader_.close(); }

// Heap records bear no time: they get that of the pass which reads them, a few milliseconds late at most.
void ProcessState::set_time(uint64_t now_ns) {
  now_ns_ = now_ns;
  heap_.set_time(now_ns);
}

void ProcessState::advance_heaps() {
  const Moment job = work_end_.value_or(work_.now());
  const Moment now{now_ns_, job.working_ns - start_.working_ns, job.work_ns - start_.work_ns};
  host_.advance_time(now);
  heaps_.advance_time(now);
}

void ProcessState::on_poll(const ProcFiles& files, const MemoryStatus& status) {
  // Most processes never have so much, and need no history of it.
  constexpr uint64_t kMinAnonymousBytes = 16 << 20;
  const uint64_t bytes = status.anonymous_bytes + status.swap_bytes;
  gauges_.set(capture::SeriesKind::anonymous, {}, bytes >= kMinAnonymousBytes ? bytes : 0);
  segments_.review(files, now_ns_);
  gpus_.poll(nvml_, connection_.pid, clock_);
}

bool ProcessState::drain(uint64_t now_ns) {
  // Its parent's ring gets one turn first, for the pools that were declared just before the fork.
  if (std::exchange(waits_for_parent_, false)) return true;
  set_time(now_ns);
  const bool has_more = reader_.drain(*this, now_ns);
  publish_stack_settings();
  give_back_idle_pages();
  advance_heaps();
  return has_more;
}

bool ProcessState::catch_up(const RunContext& run) {
  // The reader waits 2 ms for a slot whose writer has been stopped. A thread that was not stopped may write
  // on.
  const uint64_t end_ns = run.now_ns() + 50 * kMillisecond;
  while (!reader_.is_up_to_date() && !reader_.is_closed() && run.now_ns() < end_ns) drain(run.now_ns());
  return reader_.is_up_to_date() && !heap_.is_resizing();
}

void ProcessState::set_look_due(bool is_due) {
  std::atomic<uint32_t>& word = reader_.header().is_look_due;
  if (word.load() == is_due) return;
  word.store(is_due);
  wire::futex_wake_all(word);
}

void ProcessState::publish_stack_settings() {
  // The program reads this cache line at every allocation, so it is written only for a change.
  const auto set = [](std::atomic<uint32_t>& setting, uint32_t value) {
    if (setting.load(std::memory_order_relaxed) != value) setting.store(value);
  };
  wire::RingHeader& header = reader_.header();
  set(header.more_slot_bits, stack_cache_.wanted_slots() - 1);
  set(header.heavy_stack_shift, budget_.heavy_shift());
  set(header.folds_imports, budget_.folds_imports());
}

// A busy process touches all of its ring. Idle workers would otherwise keep 4 MiB each for good.
void ProcessState::give_back_idle_pages() {
  // Faulting a whole ring in again takes about 2 ms, which is a hundredth of this.
  constexpr uint64_t kIdleNs = 200 * kMillisecond;
  constexpr uint64_t kMinUsedBytes = 128 << 10;
  if (std::exchange(used_slots_, reader_.used_slots()) != reader_.used_slots()) last_used_ns_ = now_ns_;
  if (now_ns_ - last_used_ns_ < kIdleNs || used_slots_ * sizeof(wire::Slot) < kMinUsedBytes) return;
  last_used_ns_ = now_ns_;
  reader_.give_back_pages([](void* first, size_t bytes) {
    const uint64_t begin = page_ceiling(reinterpret_cast<uintptr_t>(first));
    const uint64_t end = page_floor(reinterpret_cast<uintptr_t>(first) + bytes);
    if (begin < end) madvise(reinterpret_cast<void*>(begin), end - begin, MADV_REMOVE);
  });
}

void ProcessState::drain_remains(uint64_t now_ns) {
  set_time(now_ns);
  while (reader_.drain(*this, now_ns)) continue;
  reader_.drain_remains(*this);
  advance_heaps();
}

[[gnu::always_inline]] inline void ProcessState::on_record(const wire::Record& record) {
  using wire::SlotKind;
  if ((record.address | record.bytes) >= kAddressLimit ||
      (!record.address && record.kind < SlotKind::resize_end)) [[unlikely]] {
    ++damaged_records_;
    return;
  }
  HeapTracker::Thread& thread = heap_.thread(record.thread);
  if (record.kind == SlotKind::allocate) {
    heap_.allocate(thread, record.address, record.bytes, row_of(record.stack, record.thread, record.bytes));
  } else if (record.kind == SlotKind::release) {
    if (thread.collects_cycles) [[unlikely]]
      return release_in_collection(record.address, record.bytes != 0);
    heap_.release(thread, record.address, record.bytes != 0);
  } else if (record.kind == SlotKind::resize_begin) {
    heap_.begin_resize(thread, record.address, record.bytes != 0);
  } else if (record.kind == SlotKind::resize_end) {
    heap_.end_resize(thread, record.address, record.bytes,
                     record.address ? row_of(record.stack, record.thread, record.bytes) : Row{});
  } else {
    heap_.fail_resize(thread);
  }
}

void ProcessState::release_in_collection(uint64_t address, bool has_skipped) {
  if (const Block block = heap_.release_slowly(address, has_skipped); block.address)
    collections_.record_free(block.row, heap_.amount_of(block.bytes).bytes);
}

Row ProcessState::unknown_row() { return stats_.row_of(decoder_.unknown_stack()); }

void ProcessState::on_stack(const wire::Message& message) {
  auto event = wire::decode<wire::StackInterned>(message.words);
  if (event.weight == wire::StackWeight::light && stack_cache_.has_whole(message.stack))
    event.weight = wire::StackWeight::heavy;
  const size_t nodes = stacks_.node_count(), frames = stacks_.frame_count(), rows = stats_.size();
  const auto [stack, is_folded, is_import] = decoder_.decode(event, message.thread, budget_);
  const Row row = stats_.row_of(stack);
  stack_cache_.add({message.stack, row, is_folded});
  budget_.charge(stacks_.node_count() - nodes, stacks_.frame_count() - frames, stats_.size() - rows);
  if (is_folded) folded_below_bytes_ = wire::kHeavyStackBytes << budget_.heavy_shift();
  // An import adds to its one row for as long as it lasts, which is no growth.
  if (is_folded && is_import) stats_.exclude_from_history(row);
  importing_ns_ = is_import ? std::optional(now_ns_) : std::nullopt;
  if (is_import) stats_.set_series_kind(row, capture::SeriesKind::import);
}

void ProcessState::on_message(const wire::Message& message) {
  if (message.kind == wire::StackInterned::kKind) return on_stack(message);
  const HeapTracker::Thread& thread = heap_.thread(message.thread);
  const Event event{
      .kind = message.kind,
      .words = message.words,
      .stack = message.stack == wire::kNoStack ? base::StackId::empty : stats_.stack_of(row_of(message)),
      .tid = tids_[message.thread],
      .thread_allocations = thread.allocations,
      .thread_allocated_bytes = thread.allocated_bytes};
  if (message.kind == wire::Step::kKind) {
    host_.advance_step(++steps_);
    heaps_.advance_step(steps_);
    roles_.on_step();
  }
  switch (wire::family_of(message.kind)) {
    case wire::Family::process:
      return on_process_message(message, event);
    case wire::Family::operation:
      return operations_.on_event(event);
    case wire::Family::buffer:
      return on_buffer_message(event);
    case wire::Family::torch:
      return on_torch_message(event);
    case wire::Family::counter:
      return counters_.on_event(event);
    case wire::Family::python:
      return on_python_message(message, event);
    case wire::Family::heap:
      if (const auto heap = event.as<wire::HeapRegistered>();
          event.kind == heap.kKind && heap.replaces_arenas_of)
        arenas_.on_reported(heap.replaces_arenas_of, label_from(heap.name));
      return heaps_.on_event(event, now_ns_);
    case wire::Family::device:
      return on_device_message(event);
    default:
      ++damaged_records_;
  }
}

void ProcessState::on_process_message(const wire::Message& message, const Event& event) {
  const auto caller = [&] { return MappingTracker::Caller{message.thread, row_of(message)}; };
  switch (event.kind) {
    case wire::ModuleLoaded::kKind:
      devices_.notice_library(event.as<wire::ModuleLoaded>().path);
      return decoder_.on(event.as<wire::ModuleLoaded>());
    case wire::ModuleUnloaded::kKind:
      return decoder_.on(event.as<wire::ModuleUnloaded>());
    case wire::PythonFrameInterned::kKind:
      origins_.set_runs_python();
      return decoder_.on(event.as<wire::PythonFrameInterned>());
    case wire::ThreadCreated::kKind:
      return origins_.on(event.as<wire::ThreadCreated>(), message.thread,
                         stats_.stack_of(row_of(message.stack)));
    case wire::ThreadStack::kKind:
      return origins_.on(event.as<wire::ThreadStack>());
    case wire::ThreadStarted::kKind: {
      tids_[message.thread] = event.as<wire::ThreadStarted>().tid;
      HeapTracker::Thread& thread = heap_.thread(message.thread);
      thread.has_creator = origins_.on(event.as<wire::ThreadStarted>(), message.thread);
      thread.collects_cycles = false;
      return heap_.restart(thread);
    }
    case wire::SegmentOpened::kKind:
      return segments_.on(event.as<wire::SegmentOpened>(), event.stack);
    case wire::Mapped::kKind:
      return on_mapped(event.as<wire::Mapped>(), caller());
    case wire::Unmapped::kKind:
      mappings_.on(event.as<wire::Unmapped>());
      buffers_.on_unmapped(event.as<wire::Unmapped>().address);
      return arenas_.update();
    case wire::Protected::kKind:
      return mappings_.on(event.as<wire::Protected>(), caller());
    case wire::RemapBegin::kKind:
      return mappings_.on(event.as<wire::RemapBegin>(), caller());
    case wire::RemapEnd::kKind:
      return mappings_.on(event.as<wire::RemapEnd>(), caller());
    case wire::RequestFailed::kKind:
      return on_failure(event.as<wire::RequestFailed>().bytes, stats_.stack_of(caller().row));
    case wire::Notice::kKind:
      return on_notice(event.as<wire::Notice>());
    case wire::HeapGap::kKind:
      return keep_once(heap_gaps_, event.as<wire::HeapGap>().reason);
    case wire::AboutToShrink::kKind:
      return listener_.on_about_to_shrink(event.as<wire::AboutToShrink>().is_last_chance);
    default:
      return listener_.on_process_event(event);
  }
}

void ProcessState::on_mapped(wire::Mapped event, MappingTracker::Caller caller) {
  const auto arena = event.kind == wire::MappingKind::anonymous
                         ? arenas_.recognise(stats_.stack_of(caller.row), event.bytes)
                         : std::nullopt;
  if (arena) std::tie(event.kind, caller.row) = std::pair(wire::MappingKind::inner_arena, *arena);
  mappings_.on(event, caller);
  arenas_.update();
}

void ProcessState::on_buffer_message(const Event& event) {
  if (event.kind == wire::BufferAdopted::kKind) return on_adopted(event);
  if (event.kind == wire::BufferDescribed::kKind) gpus_.on(event.as<wire::BufferDescribed>());
  buffers_.on_event(event);
}

void ProcessState::on_device_message(const Event& event) {
  devices_.on_event(event);
  const uint64_t live_bytes = devices_.live_bytes();
  device_high_bytes_ = std::max(device_high_bytes_, live_bytes);
  if (std::exchange(device_live_bytes_, live_bytes) == live_bytes &&
      event.kind != wire::DeviceApiState::kKind && event.kind != wire::DeviceNamed::kKind)
    return;
  for (const auto& [ordinal, bytes, uuid] : devices_.cuda_usage())
    gpus_.set_driver_bytes(ordinal, bytes, uuid, now_ns_);
}

void ProcessState::on_torch_message(const Event& event) {
  if (event.kind == wire::ModuleSeen::kKind) return roles_.on(event.as<wire::ModuleSeen>());
  if (event.kind == wire::TensorMarked::kKind) return roles_.on(event.as<wire::TensorMarked>());
  if (event.kind == wire::OptimizerSeen::kKind) return roles_.on(event.as<wire::OptimizerSeen>());
  gpus_.on_event(event, now_ns_);
}

void ProcessState::on_adopted(const Event& event) {
  const MappingTracker::Range* range = mappings_.find(event.as<wire::BufferAdopted>().id);
  if (range && range->kind == wire::MappingKind::file && range->segment == 0)
    buffers_.adopt(event, range->begin, range->bytes());
}

void ProcessState::on_failure(uint64_t bytes, base::StackId stack) {
  host_.record_failure(stack, bytes, now_ns_);
  // A program that is dying meets more failures, so of those that come together the largest is explained.
  const bool is_later = now_ns_ > std::exchange(last_failure_ns_, now_ns_) + capture::kFailuresTogetherNs;
  if (!is_later && bytes <= explained_bytes_) return;
  explained_bytes_ = bytes;
  limit_met_.reset();
  if (limit_searches_.level() > 0)
    limit_searches_.spend_on([&] { limit_met_ = find_limit_met(ProcFiles(connection_.pid), bytes, known_); });
}

void ProcessState::on_python_message(const wire::Message& message, const Event& event) {
  bool& collects_cycles = heap_.thread(message.thread).collects_cycles;
  switch (event.kind) {
    case wire::ObjectSampled::kKind: {
      auto sample = event.as<wire::ObjectSampled>();
      // A block from malloc stays there when it shrinks, and is counted there. A forked child also has arenas
      // that it did not map, and so has an attached process.
      const bool is_from_malloc = connection_.hello.is_forked || connection_.hello.is_attached
                                      ? heap_.thread(message.thread).latest.address == sample.address
                                      : mappings_.find(sample.address) == nullptr;
      if (is_from_malloc) sample.address = 0;
      return objects_.on(sample, message.thread, row_of(message), now_ns_);
    }
    case wire::ObjectFreed::kKind:
      if (const auto freed = objects_.on(event.as<wire::ObjectFreed>());
          collects_cycles && freed.amount.bytes != 0)
        collections_.record_object_free(freed.row, freed.amount.bytes);
      return;
    case wire::CollectsCycles::kKind:
      collects_cycles = event.as<wire::CollectsCycles>().is_collecting;
      return collects_cycles ? collections_.begin() : collections_.end();
    case wire::WorkEnded::kKind:
      work_end_ = work_.now();
      return;
    case wire::Waits::kKind:
      return origins_.set_waiting(message.thread, event.as<wire::Waits>().is_waiting, event.stack);
    default:
      ++damaged_records_;
  }
}

void ProcessState::keep_once(std::vector<std::string>& texts, std::string_view text) {
  if (texts.size() < kMaxWarnings && !std::ranges::count(texts, text)) texts.emplace_back(text);
}

void ProcessState::on_notice(const wire::Notice& notice) {
  noticed_losses_ += std::min<uint64_t>(notice.lost_events, UINT32_MAX);
  keep_once(warnings_, notice.text);
}

void ProcessState::consider_snapshot(RssSnapshotPolicy::Trigger trigger, const ProcFiles& files,
                                     const MemoryStatus& status, uint64_t now_ns) {
  if (reader_.is_closed()) return;
  const auto on_read = [&](const Residency& residency) {
    if (trigger == RssSnapshotPolicy::Trigger::release) {
      snapshot_policy_.publish(reader_.header());
      reader_.release_writers();
    }
    arenas_.measure(residency);
    resident_gauges_.measure(residency);
  };
  if (const capture::PeakRssSnapshot* snapshot =
          snapshot_policy_.consider(trigger, files, status, now_ns, on_read)) {
    for (const capture::ResidentFile& file : snapshot->files) {
      if (file.part == capture::RssPart::code) devices_.notice_library(file.path);
    }
  }
  snapshot_policy_.publish(reader_.header());
}

void ProcessState::fill(capture::Process& process) {
  process.folded_below_bytes = folded_below_bytes_;
  process.limit_met = limit_met_;
  host_.fill(process.host);
  gauges_.fill(process.host);
  collections_.fill(process);
  process.host.stacks = stats_.take_changed_rows();
  process.warnings.insert(process.warnings.end(), warnings_.begin(), warnings_.end());
  process.heap_gaps.insert(process.heap_gaps.end(), heap_gaps_.begin(), heap_gaps_.end());
  const uint64_t unread = reader_.lost_records() + damaged_records_;
  process.lost_events += noticed_losses_ + unread;
  if (unread > 0) {
    process.warnings.push_back(
        fmt::format("Records were overwritten or never finished ({} in all){}. The program may be writing "
                    "through a stray pointer, or suspending its threads.",
                    unread, reader_.is_closed() ? ", and recording stopped there" : ""));
  }

  heap_.fill(process);
  snapshot_policy_.fill(process);
  operations_.fill(process);
  gpus_.fill(process);
  roles_.fill(process);
  buffers_.fill(process);
  counters_.fill(process);
  devices_.fill(process);
  heaps_.fill(process);  // After the devices, whose heaps come first.
}

}  // namespace memtally::collect
