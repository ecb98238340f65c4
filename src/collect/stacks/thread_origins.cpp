#include "collect/stacks/thread_origins.hpp"

namespace memtally::collect {

using base::StackId;
using capture::FrameKind;
using capture::ModuleId;

ThreadOrigins::Traits ThreadOrigins::traits_of(StackId stack) {
  const size_t row = index_of(stats_.row_of(stack));
  if (row >= rows_.size()) rows_.resize(stats_.size());
  Traits& found = rows_[row];
  if (std::exchange(found.is_known, true)) return found;
  stacks_.up_to(stack, [&](const StackTable::FrameTraits& frame) {
    const StackTable::ModuleTraits& module = stacks_.traits(frame.module);
    if (found.package == ModuleId::none && !module.package.empty()) found.package = frame.module;
    found.has_python |= frame.kind == FrameKind::python;
    // The executable is the user's, unless it is an interpreter.
    found.has_users_code = frame.kind == FrameKind::python
                               ? frame.origin == wire::PythonOrigin::user
                               : !runs_python_ && frame.module != ModuleId::none &&
                                     module.module.path.find(".so") == std::string::npos;
    return found.has_users_code;
  });
  return found;
}

void ThreadOrigins::on(const wire::ThreadCreated& event, wire::ThreadIndex sender, StackId stack) {
  // A thread that a library's thread starts goes to whoever started that one, so chains stay short.
  const auto outer = started_by_.find(sender);
  starting_[event.token] =
      traits_of(stack).has_users_code || outer == started_by_.end() ? stack : outer->second;
}

void ThreadOrigins::on(const wire::ThreadStack& event) {
  const auto started = starting_.extract(event.token);
  creators_[event.top] = started ? started.mapped() : StackId::empty;
}

bool ThreadOrigins::on(const wire::ThreadStarted& event, wire::ThreadIndex sender) {
  started_by_.erase(sender);
  waiting_.erase(sender);
  const StackId creator = event.top != 0 ? creators_[event.top] : StackId::empty;
  if (creator != StackId::empty) started_by_[sender] = creator;
  return creator != StackId::empty;
}

void ThreadOrigins::set_waiting(wire::ThreadIndex thread, bool is_waiting, StackId stack) {
  if (is_waiting) {
    waiting_[thread] = stack;
  } else {
    waiting_.erase(thread);
  }
}

StackId ThreadOrigins::only_waiter(ModuleId package) {
  const std::string& name = stacks_.traits(package).package;
  StackId found = StackId::empty;
  for (const auto& [thread, stack] : waiting_) {
    if (name.empty() || stack == found || stacks_.traits(traits_of(stack).package).package != name) continue;
    if (found != StackId::empty) return StackId::empty;
    found = stack;
  }
  return found;
}

Row ThreadOrigins::find_continued(wire::ThreadIndex thread, Row own, uint64_t bytes) {
  const Traits traits = traits_of(stats_.stack_of(own));
  const auto creator = started_by_.find(thread);
  if (traits.has_users_code || creator == started_by_.end()) return own;
  // Under conda, a package's libraries lie outside its folder. But its extension module started the thread.
  const ModuleId package =
      traits.package != ModuleId::none ? traits.package : traits_of(creator->second).package;
  const StackId waiter = traits.has_python ? StackId::empty : only_waiter(package);
  const bool is_borrowed = waiter != StackId::empty;
  if (!is_borrowed && !traits_of(creator->second).has_users_code) return own;

  const StackId outer = is_borrowed ? waiter : creator->second;
  if (const auto known = joined_.find(std::tuple(outer, is_borrowed, own)); known != joined_.end())
    return known->second;
  // Every waiting line multiplies the thread's stacks, so light ones are folded as they would be anywhere.
  constexpr uint64_t kMaxFoldedBytes = 256 << 10;
  const bool is_folded = budget_.folds_light_stacks() &&
                         bytes < std::min(kMaxFoldedBytes, wire::kHeavyStackBytes << budget_.heavy_shift());
  const size_t nodes = stacks_.node_count(), rows = stats_.size();
  const StackId inner =
      is_folded ? stacks_.with_marker(StackId::empty, capture::kFoldedMarker) : stats_.stack_of(own);
  const Row row = stats_.row_of(
      stacks_.joined(outer, is_borrowed ? capture::kBorrowedMarker : capture::kStartedMarker, inner));
  budget_.charge(stacks_.node_count() - nodes, 0, stats_.size() - rows);
  stats_.set_series_kind(row, stats_.series_kind(own));
  if (!is_folded) joined_[{outer, is_borrowed, own}] = row;
  return row;
}

}  // namespace memtally::collect
