// One process's operations, phases and steps.
//
// At any moment a thread has at most one owner: its innermost open operation, else its innermost open phase.
// Self time goes to the owner, so it is counted once however ranges nest or overlap. So are the allocations
// of operations. A phase instead gets all that its thread allocates while it is open, in the operations and
// phases inside it too, so the allocations of phases must not be added to any others. No sequence of events
// makes the tables grow without bound, and what a bound costs becomes a warning.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <array>
#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "base/downsampler.hpp"
#include "base/top_k.hpp"
#include "capture/model/model.hpp"
#include "collect/process/event.hpp"
#include "collect/stacks/stack_table.hpp"
#include "wire/annotations.hpp"

namespace memtally::collect {

class OperationTracker {
 public:
  static constexpr size_t kMaxSpans = 10'000;
  static constexpr size_t kMaxSteps = 1'000;
  static constexpr size_t kMaxNames = 10'000;
  static constexpr size_t kMaxSites = 200'000;  ///< Pairs of stack and name.
  static constexpr size_t kMaxDepth = 1'024;    ///< Open on one thread.
  static constexpr size_t kMaxOpen = 65'536;    ///< Open on all threads.
  static constexpr std::string_view kOtherNames = "[other operations]";
  static constexpr std::string_view kNoName = "[unnamed]";

  OperationTracker(StackTable& stacks, RunClock clock) : stacks_(stacks), clock_(clock) {}

  /// For Family::operation.
  void on_event(const Event& event);

  /// The name of the thread's owner, or empty. It stays valid as long as the tracker.
  std::string_view current(int32_t tid) const;

  /// Fills `operations`, `operation_time`, `step_count` and `steps`, and adds to `trace` and `warnings`. A
  /// range that is still open counts up to `process.end_ns`, so set that and `ending` first.
  void fill(capture::Process& process) const;

 private:
  struct Range {
    uint32_t row = 0;
    uint32_t site = 0;
    bool is_phase = false;
    uint64_t token = 0;
    uint64_t begin_ns = 0;
    uint64_t self_ns = 0;
  };

  struct Thread {
    const Range* owner() const;
    Range* owner() { return const_cast<Range*>(std::as_const(*this).owner()); }
    void pass_time(uint64_t now_ns);

    std::vector<Range> open;  ///< Outermost first.
    uint64_t time_ns = 0;     ///< These three stand as of its last event.
    uint64_t allocations = 0;
    uint64_t allocated_bytes = 0;
  };

  struct Call {
    uint64_t duration_ns = 0;
    uint64_t begin_ns = 0;
    uint32_t row = 0;
    int32_t tid = 0;
  };

  /// What ending a range changes. `fill` ends the open ones in a copy.
  struct Totals {
    void add(const Range& range, int32_t tid, uint64_t end_ns);

    std::vector<capture::Operation> rows;
    std::vector<capture::StackValue> sites;
    base::TopK<Call, &Call::duration_ns, kMaxSpans> longest;
  };

  void begin(const Event& event);
  void end(const Event& event);
  static void keep_later(capture::StepMark& earlier, const capture::StepMark& later) { earlier = later; }
  bool end_on(Thread& thread, int32_t tid, uint64_t token, uint64_t time_ns);
  void charge_allocations(Thread& thread, const Event& event);
  uint32_t row_for(const wire::OperationBegin& message);
  uint32_t site_for(base::StackId stack, uint32_t row);
  void forget_idle_threads();
  void warn(capture::Process& process) const;

  StackTable& stacks_;
  RunClock clock_;
  Totals totals_;
  std::deque<std::string> names_;  ///< By row. A deque, so that views of them stay valid.
  std::array<absl::flat_hash_map<std::string_view, uint32_t>, 2> rows_;  ///< Of operations, then of phases.
  absl::flat_hash_map<std::pair<base::StackId, uint32_t>, uint32_t> sites_;
  absl::flat_hash_map<int32_t, Thread> threads_;
  uint64_t charge_count_ = 0;
  std::vector<uint64_t> last_charges_;  ///< By row: `charge_count_` when that phase was last charged.
  size_t forget_at_ = 0;
  size_t open_count_ = 0;
  uint64_t latest_ns_ = 0;

  uint64_t step_count_ = 0;
  base::Downsampler<capture::StepMark, &capture::StepMark::number, &keep_later> steps_{kMaxSteps, 1, 1};

  uint64_t calls_without_name_ = 0;
  uint64_t calls_without_stack_ = 0;
  uint64_t calls_given_up_ = 0;
};

}  // namespace memtally::collect
