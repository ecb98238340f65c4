#include "collect/process/process_state.hpp"

#include <fmt/core.h>
#include <sys/mman.h>

#include "wire/annotations.hpp"

namespace memtally::collect {

ProcessState::ProcessState(RunContext& run, Connection connection, ProcessListener& listener,
                           uint64_t start_ns)
    : listener_(listener),
      connection_(std::move(connection)),
      reader_(connection_.ring.get(), connection_.slots),
      stacks_(run.stacks),
      decoder_(run.stacks, ProcFiles(connection_.pid).path("root")),
      budget_(run.stack_cost),
      host_(start_ns),
      heap_(stats_, run.sample_bytes),
      heaps_(start_ns),
      snapshot_policy_(run.budgets, {stats_, heap_, mappings_, stack_tops_, inherited_, decoder_}, start_ns),
      operations_(run.stacks, run.clock),
      counters_(run.clock),
      devices_(run.stacks, operations_, heaps_, run.clock, run.devices) {
  buffers_.share_pools(run.pools, connection_.hello.is_forked);
  snapshot_policy_.publish(reader_.header());
}

ProcessState::~ProcessState() { reader_.close(); }

// Heap records bear no time: they get that of the pass which reads them, a few milliseconds late at most.
void ProcessState::set_time(uint64_t now_ns) {
  now_ns_ = now_ns;
  heap_.set_time(now_ns);
}

void ProcessState::advance_heaps() {
  host_.advance_time(now_ns_);
  heaps_.advance_time(now_ns_);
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
    heap_.allocate(thread, record.address, record.bytes, row_of(record.stack));
  } else if (record.kind == SlotKind::release) {
    heap_.release(thread, record.address, record.bytes != 0);
  } else if (record.kind == SlotKind::resize_begin) {
    heap_.begin_resize(thread, record.address, record.bytes != 0);
  } else if (record.kind == SlotKind::resize_end) {
    heap_.end_resize(thread, record.address, record.bytes, record.address ? row_of(record.stack) : Row{});
  } else {
    heap_.fail_resize(thread);
  }
}

Row ProcessState::unknown_row() { return stats_.row_of(decoder_.unknown_stack()); }

void ProcessState::on_stack(const wire::Message& message) {
  auto event = wire::decode<wire::StackInterned>(message.words);
  if (event.weight == wire::StackWeight::light && stack_cache_.has_whole(message.stack))
    event.weight = wire::StackWeight::heavy;
  const size_t nodes = stacks_.node_count(), frames = stacks_.frame_count(), rows = stats_.size();
  const auto [stack, form] = decoder_.decode(event, message.thread, budget_);
  const Row row = stats_.row_of(stack);
  stack_cache_.add({message.stack, row, form != StackDecoder::Decoded::whole});
  budget_.charge(stacks_.node_count() - nodes, stacks_.frame_count() - frames, stats_.size() - rows);
  if (form != StackDecoder::Decoded::whole)
    folded_below_bytes_ = wire::kHeavyStackBytes << budget_.heavy_shift();
  // An import adds to its one row for as long as it lasts, which is no growth.
  if (form == StackDecoder::Decoded::folded_import) stats_.exclude_from_history(row);
}

void ProcessState::on_message(const wire::Message& message) {
  if (message.kind == wire::StackInterned::kKind) return on_stack(message);
  const HeapTracker::Thread& thread = heap_.thread(message.thread);
  const Event event{.kind = message.kind,
                    .words = message.words,
                    .stack = message.stack == wire::kNoStack ? base::StackId::empty
                                                             : stats_.stack_of(row_of(message.stack)),
                    .tid = tids_[message.thread],
                    .thread_allocations = thread.allocations,
                    .thread_allocated_bytes = thread.allocated_bytes};
  if (message.kind == wire::Step::kKind) {
    host_.advance_step(++steps_);
    heaps_.advance_step(steps_);
  }
  switch (wire::family_of(message.kind)) {
    case wire::Family::process:
      return on_process_message(message, event);
    case wire::Family::operation:
      return operations_.on_event(event);
    case wire::Family::buffer:
      return buffers_.on_event(event);
    case wire::Family::counter:
      return counters_.on_event(event);
    case wire::Family::heap:
      return heaps_.on_event(event, now_ns_);
    case wire::Family::device:
      devices_.on_event(event);
      device_high_bytes_ = std::max(device_high_bytes_, devices_.live_bytes());
      return;
    default:
      ++damaged_records_;
  }
}

void ProcessState::on_process_message(const wire::Message& message, const Event& event) {
  const auto caller = [&] { return MappingTracker::Caller{message.thread, row_of(message.stack)}; };
  switch (event.kind) {
    case wire::ModuleLoaded::kKind:
      devices_.notice_library(event.as<wire::ModuleLoaded>().path);
      return decoder_.on(event.as<wire::ModuleLoaded>());
    case wire::ModuleUnloaded::kKind:
      return decoder_.on(event.as<wire::ModuleUnloaded>());
    case wire::PythonFrameInterned::kKind:
      return decoder_.on(event.as<wire::PythonFrameInterned>());
    case wire::ThreadStarted::kKind:
      tids_[message.thread] = event.as<wire::ThreadStarted>().tid;
      return heap_.restart(heap_.thread(message.thread));
    case wire::ThreadStack::kKind:
      stack_tops_.insert(event.as<wire::ThreadStack>().top);
      return;
    case wire::Mapped::kKind:
      return mappings_.on(event.as<wire::Mapped>(), caller());
    case wire::Unmapped::kKind:
      return mappings_.on(event.as<wire::Unmapped>());
    case wire::Protected::kKind:
      return mappings_.on(event.as<wire::Protected>(), caller());
    case wire::RemapBegin::kKind:
      return mappings_.on(event.as<wire::RemapBegin>(), caller());
    case wire::RemapEnd::kKind:
      return mappings_.on(event.as<wire::RemapEnd>(), caller());
    case wire::RequestFailed::kKind:
      return host_.record_failure(stats_.stack_of(caller().row), event.as<wire::RequestFailed>().bytes,
                                  now_ns_);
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
  const auto let_go = [&] {
    snapshot_policy_.publish(reader_.header());
    reader_.release_writers();
  };
  if (const capture::PeakRssSnapshot* snapshot =
          snapshot_policy_.consider(trigger, files, status, now_ns, let_go)) {
    for (const capture::ResidentFile& file : snapshot->files) {
      if (file.part == capture::RssPart::code) devices_.notice_library(file.path);
    }
  }
  snapshot_policy_.publish(reader_.header());
}

void ProcessState::fill(capture::Process& process) {
  process.folded_below_bytes = folded_below_bytes_;
  host_.fill(process.host);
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
  buffers_.fill(process);
  counters_.fill(process);
  devices_.fill(process);
  heaps_.fill(process);  // After the devices, whose heaps come first.
}

}  // namespace memtally::collect
