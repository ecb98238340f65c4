#include "collect/annotations/operation_tracker.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>
#include <utility>

namespace memtally::collect {
namespace {

/// Times and counts can go back: the program supplies the former, and a thread's id can be reused.
uint64_t rise(uint64_t from, uint64_t to) { return to > from ? to - from : 0; }

}  // namespace

const OperationTracker::Range* OperationTracker::Thread::owner() const {
  const auto operation = std::find_if(open.rbegin(), open.rend(), [](const Range& r) { return !r.is_phase; });
  if (operation != open.rend()) return &*operation;
  return open.empty() ? nullptr : &open.back();
}

// The thread's time may go back: a call that was timed by the program is reported once it is over.
void OperationTracker::Thread::pass_time(uint64_t now_ns) {
  if (Range* range = owner()) range->self_ns += rise(time_ns, now_ns);
  time_ns = now_ns;
}

void OperationTracker::Totals::add(const Range& range, int32_t tid, uint64_t end_ns) {
  const uint64_t duration_ns = rise(range.begin_ns, end_ns);
  const uint64_t self_ns = std::min(range.self_ns, duration_ns);
  capture::Operation& row = rows[range.row];
  row.min_time_ns = row.calls++ ? std::min(row.min_time_ns, duration_ns) : duration_ns;
  row.max_time_ns = std::max(row.max_time_ns, duration_ns);
  row.time_ns += duration_ns;
  row.self_time_ns += self_ns;
  sites[range.site].value += self_ns;
  longest.offer({duration_ns, range.begin_ns, range.row, tid});
}

void OperationTracker::on_event(const Event& event) {
  switch (event.kind) {
    case wire::OperationBegin::kKind:
      return begin(event);
    case wire::OperationEnd::kKind:
      return end(event);
    case wire::Step::kKind:
      return steps_.add({++step_count_, clock_.since_start(event.as<wire::Step>().time_ns)});
    default:  // From a newer library.
      return;
  }
}

std::string_view OperationTracker::current(int32_t tid) const {
  const auto thread = threads_.find(tid);
  const Range* owner = thread == threads_.end() ? nullptr : thread->second.owner();
  return owner ? names_[owner->row] : std::string_view();
}

void OperationTracker::begin(const Event& event) {
  const auto message = event.as<wire::OperationBegin>();
  const uint64_t time_ns = latest_ns_ = clock_.since_start(message.time_ns);
  if (threads_.size() >= forget_at_) forget_idle_threads();
  Thread& thread = threads_[event.tid];
  charge_allocations(thread, event);
  thread.pass_time(time_ns);

  if (thread.open.size() == kMaxDepth || open_count_ == kMaxOpen) {
    // The oldest is the likeliest to have lost its end, and the ends that follow still find their ranges.
    ++calls_given_up_;
    if (thread.open.empty()) return;
    totals_.add(thread.open.front(), event.tid, time_ns);
    thread.open.erase(thread.open.begin());
    --open_count_;
  }
  const uint32_t row = row_for(message);
  thread.open.push_back({.row = row,
                         .site = site_for(event.stack, row),
                         .is_phase = message.is_phase,
                         .token = message.token,
                         .begin_ns = time_ns});
  ++open_count_;
}

// An end without a beginning is ignored: a forked child leaves the ranges that its parent entered.
void OperationTracker::end(const Event& event) {
  const auto message = event.as<wire::OperationEnd>();
  const uint64_t time_ns = latest_ns_ = clock_.since_start(message.time_ns);
  if (const auto own = threads_.find(event.tid); own != threads_.end()) {
    charge_allocations(own->second, event);
    if (end_on(own->second, event.tid, message.token, time_ns)) return;
  }
  if (message.token == 0) return;
  for (auto& [tid, thread] : threads_) {
    if (end_on(thread, tid, message.token, std::max(time_ns, thread.time_ns))) return;
  }
}

bool OperationTracker::end_on(Thread& thread, int32_t tid, uint64_t token, uint64_t time_ns) {
  const auto range = std::find_if(thread.open.rbegin(), thread.open.rend(),
                                  [&](const Range& r) { return r.token == token; });
  if (range == thread.open.rend()) return false;
  thread.pass_time(time_ns);
  totals_.add(*range, tid, time_ns);
  thread.open.erase(std::next(range).base());
  --open_count_;
  return true;
}

void OperationTracker::charge_allocations(Thread& thread, const Event& event) {
  const uint64_t allocations = rise(thread.allocations, event.thread_allocations);
  const uint64_t bytes = rise(thread.allocated_bytes, event.thread_allocated_bytes);
  const auto charge = [&](const Range& range) {
    totals_.rows[range.row].allocations += allocations;
    totals_.rows[range.row].allocated_bytes += bytes;
  };
  if (allocations != 0 || bytes != 0) {
    if (const Range* owner = thread.owner(); owner && !owner->is_phase) charge(*owner);
    // A phase that is open twice, by recursion or in two tasks, is charged once.
    ++charge_count_;
    last_charges_.resize(totals_.rows.size());
    for (const Range& range : thread.open) {
      if (range.is_phase && std::exchange(last_charges_[range.row], charge_count_) != charge_count_)
        charge(range);
    }
  }
  thread.allocations = event.thread_allocations;
  thread.allocated_bytes = event.thread_allocated_bytes;
}

uint32_t OperationTracker::row_for(const wire::OperationBegin& message) {
  auto& rows = rows_[message.is_phase];
  std::string_view name = message.name.empty() ? kNoName : message.name;
  std::string_view category = message.category;
  auto row = rows.find(name);
  if (row == rows.end() && names_.size() >= kMaxNames) {
    ++calls_without_name_;
    name = kOtherNames;
    category = {};
    row = rows.find(name);
  }
  if (row != rows.end()) return row->second;
  const auto fresh = static_cast<uint32_t>(names_.size());
  rows.emplace(names_.emplace_back(name), fresh);
  totals_.rows.push_back(
      {.name = names_.back(), .category = std::string(category), .is_phase = message.is_phase});
  return fresh;
}

uint32_t OperationTracker::site_for(base::StackId stack, uint32_t row) {
  if (sites_.size() >= kMaxSites && !sites_.contains(std::pair(stack, row))) {
    ++calls_without_stack_;
    stack = base::StackId::empty;
  }
  const auto [site, added] = sites_.try_emplace({stack, row}, totals_.sites.size());
  if (added) totals_.sites.push_back({stacks_.with_marker(stack, names_[row]), 0});
  return site->second;
}

void OperationTracker::forget_idle_threads() {
  absl::erase_if(threads_, [](const auto& entry) { return entry.second.open.empty(); });
  forget_at_ = 2 * threads_.size() + 256;
}

void OperationTracker::fill(capture::Process& process) const {
  Totals totals = totals_;
  for (const auto& [tid, running] : threads_) {
    Thread thread = running;
    thread.pass_time(std::max({process.end_ns, latest_ns_, thread.time_ns}));
    for (const Range& range : thread.open) totals.add(range, tid, thread.time_ns);
  }

  // An outer call comes before the calls inside it.
  std::vector<Call> calls = totals.longest.items();
  std::ranges::sort(calls, [](const Call& a, const Call& b) {
    return std::tie(a.begin_ns, b.duration_ns, a.tid, a.row) <
           std::tie(b.begin_ns, a.duration_ns, b.tid, b.row);
  });
  using Kind = capture::Span::Kind;
  for (const Call& call : calls) {
    process.trace.spans.push_back({.kind = totals.rows[call.row].is_phase ? Kind::phase : Kind::operation,
                                   .name = names_[call.row],
                                   .begin_ns = call.begin_ns,
                                   .duration_ns = call.duration_ns,
                                   .track = static_cast<uint32_t>(call.tid)});
  }
  process.trace.dropped_spans += totals.longest.dropped();

  // A phase and an operation of one name can share a stack, and a stack has one row.
  std::sort(totals.sites.begin(), totals.sites.end(), [](auto& a, auto& b) { return a.stack < b.stack; });
  process.operation_time.clear();
  for (const capture::StackValue& site : totals.sites) {
    if (!process.operation_time.empty() && process.operation_time.back().stack == site.stack) {
      process.operation_time.back().value += site.value;
    } else if (site.value != 0) {
      process.operation_time.push_back(site);
    }
  }

  std::sort(totals.rows.begin(), totals.rows.end(), [](const auto& a, const auto& b) {
    return std::tie(b.time_ns, a.name, a.is_phase) < std::tie(a.time_ns, b.name, b.is_phase);
  });
  process.operations = std::move(totals.rows);
  process.step_count = step_count_;
  process.steps = steps_.points();
  warn(process);
}

void OperationTracker::warn(capture::Process& process) const {
  if (calls_without_name_) {
    process.warnings.push_back(fmt::format(
        "Operations have more than {} names, so {} calls are listed as {}: keep numbers out of them.",
        kMaxNames, calls_without_name_, kOtherNames));
  }
  if (calls_without_stack_) {
    process.warnings.push_back(
        fmt::format("Operations began at more than {} stacks, so {} calls are listed without theirs.",
                    kMaxSites, calls_without_stack_));
  }
  if (calls_given_up_) {
    process.warnings.push_back(fmt::format(
        "Too many operations were open at once, so {} were cut short or left out: is an end missing?",
        calls_given_up_));
  }
  if (open_count_ && process.ending == capture::Ending::exited) {
    process.warnings.push_back(fmt::format(
        "Operations or phases that had not ended when the process exited are timed up to then: {}.",
        open_count_));
  }
}

}  // namespace memtally::collect
