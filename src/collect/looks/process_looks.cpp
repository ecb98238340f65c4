#include "collect/looks/process_looks.hpp"

#include <algorithm>
#include <system_error>
#include <utility>

#include "collect/looks/interrupted_calls.hpp"

namespace memtally::collect {
namespace {

/// A thread inside realloc has a block that the collector cannot know yet. It is soon out again.
constexpr size_t kMaxTries = 5;

/// Copying takes about a second for each GiB.
uint64_t pause_deadline_ns(uint64_t rss_bytes) { return (5000 + 5 * (rss_bytes >> 20)) * kMillisecond; }

/// What is surely under one of the user's variables, or under none at all.
uint64_t explained_bytes(const capture::Look& look) {
  uint64_t bytes = 0;
  std::vector<bool> is_named;
  for (const capture::Holder& holder : look.holders) {
    is_named.push_back(holder.parent ? is_named[*holder.parent] : holder.is_users && !holder.name.empty());
    if ((is_named.back() && !holder.is_possible) || holder.kind != capture::HolderKind::held)
      bytes += holder.bytes;
  }
  return bytes;
}

}  // namespace

ProcessLooks::~ProcessLooks() { abandon(); }

void ProcessLooks::abandon() {
  if (pause_ && !pause_->is_over) {
    job_.is_pausing = false;
    // Killing the tracer might leave a call without its repair.
    pause_->record->release();
    for (int naps = 0; naps < 100 && !pause_->tracer->wait_status(); ++naps) usleep(1000);
  }
  pause_.reset();
  job_.analysers -= analyses_.size();
  analyses_.clear();
  state_.set_look_due(false);
}

void ProcessLooks::request() {
  ++requests_;
  state_.set_look_due(true);
}

void ProcessLooks::before_exit(bool is_first_process) {
  if (state_.has_run_python()) return;
  rule_.observe(run_.now_ns(), state_.known().stats.live_bytes());
  is_exit_due_ =
      !job_.is_pausing && job_.has_room() && rule_.wants_last_look(is_first_process, job_.pauses.scarcity());
  // A look that has begun needs the process for a moment longer.
  if (is_exit_due_ || (pause_ && !pause_->is_over)) state_.set_look_due(true);
}

void ProcessLooks::review(bool can_be_paused) {
  const uint64_t now_ns = run_.now_ns();
  if (pause_) continue_pause(can_be_paused);
  constexpr uint64_t kCheckNs = 2 * kMillisecond;
  if (!analyses_.empty() && now_ns >= next_check_ns_) {
    next_check_ns_ = now_ns + kCheckNs;
    drop_outdated();
    job_.analysers -= analyses_.remove_if([&](Analysis& analysis) {
      std::optional<Analyser::Result> result = analysis.analyser->take_result();
      if (result) finish(analysis, std::move(*result));
      return result.has_value();
    });
  }
  if (!can_be_paused) {
    if (requests_ != 0) fail(std::exchange(requests_, 0), refusal_text(ESRCH));
    return state_.set_look_due(false);
  }
  if (pause_) return;
  rule_.observe(now_ns, state_.known().stats.live_bytes());
  const bool has_risen = rule_.wants_look(now_ns, job_.pauses.scarcity()) && !state_.is_outside_work();
  const bool has_room = job_.has_room() || !analyses_.empty();
  if (!job_.is_pausing && (requests_ != 0 || is_exit_due_ || (has_risen && has_room))) begin_pause();
}

void ProcessLooks::begin_pause() {
  void* shared =
      mmap(nullptr, sizeof(PauseRecord), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  pause_ = std::make_unique<Pause>();
  Pause& pause = *pause_;
  pause.start_ns = run_.now_ns();
  pause.requests = std::exchange(requests_, 0);
  pause.live_bytes = state_.known().stats.live_bytes();
  pause.height = rule_.height();
  pause.peak_bytes = state_.known().stats.peak_bytes();
  try {
    if (shared == MAP_FAILED) throw std::system_error(errno, std::generic_category());
    pause.record = {static_cast<PauseRecord*>(shared), Unmap{sizeof(PauseRecord)}};
    pause.tracer.emplace("memtally-pause", -1, [&] {
      const uint64_t rss_bytes = ProcFiles(files_).status().value_or(MemoryStatus{}).rss_bytes;
      hold_process(files_, state_.look_addresses(), pause_deadline_ns(rss_bytes), *pause.record, *job_.page);
    });
    job_.is_pausing = true;
  } catch (const std::system_error& error) {
    fail(pause.requests, "memtally could not start a process: " + error.code().message());
    pause_.reset();
    is_exit_due_ = false;
    state_.set_look_due(false);
  }
}

void ProcessLooks::continue_pause(bool can_be_paused) {
  Pause& pause = *pause_;
  const bool has_tracer_ended = pause.tracer->wait_status().has_value();
  if (!pause.is_over && (has_tracer_ended || pause.record->pause_ns.load() != 0)) end_pause();
  if (has_tracer_ended) return pause_.reset();
  if (pause.record->phase.load() != PauseRecord::stopped) return;

  if (!pause.analysis && can_be_paused) return begin_analysis();
  std::optional<Analyser::Result> result = pause.analysis ? pause.analysis->analyser->take_result()
                                                          : Analyser::Result{.failure = refusal_text(ESRCH)};
  if (!result) return;
  // It may have released the pause and finished since the phase was read.
  pause.record->release();
  if (result->failure.empty()) return;
  pause.analysis.reset();
  fail(std::exchange(pause.requests, 0), std::move(result->failure));
}

void ProcessLooks::begin_analysis() {
  Pause& pause = *pause_;
  const bool is_settled = state_.catch_up(run_);
  if (!is_settled && ++tries_ < kMaxTries) {
    requests_ += std::exchange(pause.requests, 0);
    return pause.record->release();
  }
  tries_ = 0;
  // The ring may have held the start of a teardown. What is being freed has lost its name.
  const HeapStats& stats = state_.known().stats;
  const uint64_t high_bytes = stats.peak_bytes() > pause.peak_bytes ? stats.peak_bytes() : pause.live_bytes;
  if (pause.requests == 0 && !is_exit_due_ && LookRule::has_fallen(high_bytes, stats.live_bytes()))
    return pause.record->release();
  capture::Look look{.time_ns = run_.now_ns(),
                     .live_bytes = state_.known().stats.live_bytes(),
                     .is_requested = pause.requests != 0};
  if (!is_settled) look.partial_reason = "a thread was in the middle of moving a block";
  if (pause.record->running_threads != 0) {
    look.partial_reason = kCanRepairCalls ? "a thread was in a system call that it could not be stopped in"
                                          : "its threads are stopped only on x86-64";
  }
  if (state_.has_missed_blocks()) look.partial_reason = "some of its blocks were not recorded";
  rule_.observe(look.time_ns, look.live_bytes);
  // What the ring still held may have made the moment look worse than it was when it was chosen.
  const uint64_t height = std::max(rule_.height(), pause.requests == 0 ? pause.height : 0);
  rule_.on_look(height);
  try {
    pause.analysis = {std::make_unique<Analyser>(state_.look_source(files_), run_.stacks.installed().found(),
                                                 *pause.record, look, job_.max_bytes()),
                      height, pause.requests};
  } catch (const std::system_error& error) {
    pause.record->release();
    fail(std::exchange(pause.requests, 0), "memtally could not start a process: " + error.code().message());
  }
}

void ProcessLooks::end_pause() {
  Pause& pause = *pause_;
  pause.is_over = true;
  job_.is_pausing = false;
  const uint64_t now_ns = run_.now_ns(), held_ns = pause.record->pause_ns.load();
  const uint64_t spent_ns = held_ns != 0 ? held_ns : now_ns - pause.start_ns;
  job_.pauses.spend(spent_ns);
  rule_.on_resumed(now_ns, spent_ns);
  if (const int error = pause.record->error.load()) {
    fail(pause.requests, refusal_text(error));
  } else {
    ++found_.pauses;
    found_.pause_ns += spent_ns;
    if (held_ns == 0) fail(pause.requests, "the program was let go before it had been copied");
  }
  if (held_ns != 0 && pause.analysis) {
    analyses_.emplace_back(std::move(*pause.analysis)).pause_ns = held_ns;
    ++job_.analysers;
  }
  pause.analysis.reset();
  if (held_ns == 0) tries_ = 0;
  is_exit_due_ &= tries_ != 0;
  state_.set_look_due(requests_ != 0 || is_exit_due_);
}

// While memory rises fast, each look would replace the last before that has a result. So the oldest runs to
// its end, in case the job is killed, and so does the last but one, in case the newest has met a teardown.
void ProcessLooks::drop_outdated() {
  const uint64_t highest = std::ranges::max_element(analyses_, {}, &Analysis::height)->height;
  job_.analysers -=
      analyses_.remove_if([&, older = size_t{0}, count = analyses_.size()](const Analysis& each) mutable {
        const size_t position = older++;
        const bool is_spared = job_.has_spare_room() && (position == 0 || position + 2 == count);
        return each.requests == 0 && (each.height < highest_ || (each.height < highest && !is_spared));
      });
}

void ProcessLooks::finish(const Analysis& analysis, Analyser::Result result) {
  if (!result.failure.empty()) return fail(analysis.requests, std::move(result.failure));
  if (result.look.time_ns > failed_ns_ && (analysis.requests != 0 || found_.failed_requests == 0))
    found_.failure.clear();
  result.look.pause_ns = analysis.pause_ns;
  if (result.look.is_requested && (!requested_ || requested_->time_ns < result.look.time_ns))
    requested_ = result.look;
  // A look that has met a teardown after all finds the memory under none of the user's variables. It must be
  // a quarter higher to replace one that does.
  const uint64_t explained = explained_bytes(result.look);
  const uint64_t height = analysis.height - (explained < analysis.height / 4 ? analysis.height / 5 : 0);
  if (found_.kept.empty() || height >= highest_) {
    highest_ = height;
    found_.kept = {std::move(result.look)};
  }
  found_.kept.resize(1);
  if (requested_ && requested_->time_ns != found_.kept[0].time_ns) found_.kept.push_back(*requested_);
}

void ProcessLooks::fail(uint64_t requests, std::string reason) {
  found_.failed_requests += requests;
  failed_ns_ = run_.now_ns();
  // A look that came too late is no fault if there is an earlier one.
  if (requests != 0 || found_.kept.empty() || reason != refusal_text(ESRCH))
    found_.failure = std::move(reason);
  // Trying again at this height would only fail again.
  rule_.on_look(rule_.height());
}

}  // namespace memtally::collect
