// Finds the code that answers for a thread which runs none of the user's own.
//
// A library's pool thread allocates on behalf of whoever is waiting for it:
//
//     main thread   load_orders → pyarrow.read_table → (releases the GIL inside pyarrow)
//     pool thread   start_thread → arrow::ReadColumn → Allocate
//     recorded as   load_orders → pyarrow.read_table → [borrowed by a pool thread] → start_thread → …
//
// That is done only if exactly one line is waiting inside the same package. Failing that, the thread's frames
// continue the stack that started it, under another marker.
#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/flat_hash_map.h>

#include <vector>

#include "collect/heap/heap_stats.hpp"
#include "collect/stacks/stack_budget.hpp"
#include "collect/stacks/stack_table.hpp"
#include "wire/process_events.hpp"
#include "wire/ring.hpp"

namespace memtally::collect {

/// By an address at the top of each thread's stack: the stack that started the thread, or the empty one.
using ThreadCreators = absl::btree_map<uint64_t, base::StackId>;

class ThreadOrigins {
 public:
  ThreadOrigins(StackTable& stacks, HeapStats& stats, StackBudget& budget)
      : stacks_(stacks), stats_(stats), budget_(budget) {}

  /// `stack` has only the sender's own frames, here and below.
  void on(const wire::ThreadCreated& event, wire::ThreadIndex sender, base::StackId stack);
  void on(const wire::ThreadStack& event);
  /// Returns whether `continued` may change any of that thread's stacks.
  bool on(const wire::ThreadStarted& event, wire::ThreadIndex sender);
  void set_waiting(wire::ThreadIndex thread, bool is_waiting, base::StackId stack);
  void set_runs_python() { runs_python_ = true; }
  bool runs_python() const { return runs_python_; }

  /// The row to charge for a request that the thread makes from the stack of `own`.
  [[gnu::always_inline]] Row continued(wire::ThreadIndex thread, Row own, uint64_t bytes) {
    const bool is_users = index_of(own) < rows_.size() && rows_[index_of(own)].has_users_code;
    return is_users ? own : find_continued(thread, own, bytes);
  }

  const ThreadCreators& creators() const { return creators_; }

 private:
  struct Traits {
    bool is_known = false;
    bool has_users_code = false;
    bool has_python = false;
    capture::ModuleId package{};  ///< The innermost module that belongs to a package.
  };

  Traits traits_of(base::StackId stack);
  Row find_continued(wire::ThreadIndex thread, Row own, uint64_t bytes);
  base::StackId only_waiter(capture::ModuleId package);

  StackTable& stacks_;
  HeapStats& stats_;
  StackBudget& budget_;
  bool runs_python_ = false;
  std::vector<Traits> rows_;
  absl::flat_hash_map<uint64_t, base::StackId> starting_;  ///< By token.
  ThreadCreators creators_;
  absl::flat_hash_map<wire::ThreadIndex, base::StackId> started_by_;
  absl::flat_hash_map<wire::ThreadIndex, base::StackId> waiting_;
  /// By the outer stack, whether it is borrowed, and the thread's own row.
  absl::flat_hash_map<std::tuple<base::StackId, bool, Row>, Row> joined_;
};

}  // namespace memtally::collect
