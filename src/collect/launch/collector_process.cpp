#include "collect/launch/collector_process.hpp"

#include <fmt/core.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <stdexcept>
#include <thread>
#include <utility>

#include "collect/loop/time_budget.hpp"

namespace memtally::collect {
namespace {

// A large commit, or the debug information of a large library, takes long and has no heartbeat. But it uses
// the processor, unlike a collector that is deadlocked, frozen or waiting for a dead file server. So one that
// is idle for 20 s, which is longer than a slow disk stalls, is killed. One that works gets ten minutes.
constexpr uint64_t kMaxIdleNs = 20'000 * kMillisecond;
constexpr uint64_t kMaxSilentNs = 600'000 * kMillisecond;
/// More than a thread uses that only wakes to wait again.
constexpr uint64_t kMinWorkNs = 20 * kMillisecond;

uint64_t processor_time_ns(pid_t pid) {
  clockid_t clock{};
  return clock_getcpuclockid(pid, &clock) == 0 ? clock_ns(clock) : 0;
}

}  // namespace

CollectorProcess::CollectorProcess(const CollectorSetup& setup) : page_(setup.socket.page()) {
  pid_ = channel_.fork([&](Channel far_end) { run_collector(setup, std::move(far_end)); });
  while (pid_ != 0 && channel_.is_open() && result_.path.empty()) {
    receive(kWatchIntervalMs);
    if (result_.path.empty()) watch();
  }
  watched_ns_.reset();
  if (!result_.path.empty()) return;
  wait();
  throw std::runtime_error(!failure_.empty() ? failure_ : "cannot start recording: " + result_.stop_reason);
}

CollectorProcess::~CollectorProcess() {
  // The collector takes a closed channel to mean that the supervisor has ended.
  channel_ = {};
  page_.wake_collector();
  wait();
}

void CollectorProcess::send(const SupervisorMessage& message) {
  unsent_.push_back(message);
  exchange();
}

void CollectorProcess::exchange() {
  receive(0);
  if (!channel_.is_open()) unsent_.clear();
  if (unsent_.empty()) return;
  while (!unsent_.empty() && channel_.send_value(unsent_.front())) unsent_.pop_front();
  page_.wake_collector();
}

void CollectorProcess::receive(int timeout_ms) {
  for (; const std::optional<std::string> message = channel_.receive(timeout_ms); timeout_ms = 0) {
    std::string text = message->substr(1);
    switch (static_cast<CollectorMessage>(message->front())) {
      case CollectorMessage::ready:
        result_.path = std::move(text);
        break;
      case CollectorMessage::failed:
        failure_ = std::move(text);
        break;
      case CollectorMessage::write_failure:
        result_.write_failure = std::move(text);
        break;
      case CollectorMessage::stopped:
        result_.stop_reason = std::move(text);
        break;
      case CollectorMessage::finished:
        result_.summary = std::move(text);
        has_finished_ = true;
        break;
    }
  }
}

void CollectorProcess::watch() {
  if (pid_ == 0) return;
  // A longer step means that this process was not running either, as when the whole job is stopped.
  constexpr uint64_t kMaxStepNs = 5 * kMillisecond * kWatchIntervalMs;
  const uint64_t now_ns = monotonic_ns();
  const uint64_t step_ns = std::min(kMaxStepNs, now_ns - watched_ns_.value_or(now_ns));
  watched_ns_ = now_ns;
  kill(pid_, SIGCONT);

  silent_ns_ += step_ns;
  idle_ns_ += step_ns;
  if (const uint64_t heartbeat = page_.heartbeat.load(); std::exchange(heartbeat_, heartbeat) != heartbeat)
    silent_ns_ = idle_ns_ = 0;
  if (const uint64_t used_ns = processor_time_ns(pid_); used_ns >= processor_ns_ + kMinWorkNs) {
    processor_ns_ = used_ns;
    idle_ns_ = 0;
  }
  if (idle_ns_ < kMaxIdleNs && silent_ns_ < kMaxSilentNs) return;

  // One that is stuck in the kernel may not even die.
  kill(pid_, SIGKILL);
  for (int i = 0; i < 100 && waitpid(pid_, nullptr, WNOHANG) == 0; ++i)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  pid_ = 0;
  receive(0);
  if (!has_finished_ && result_.stop_reason.empty()) result_.stop_reason = "memtally's collector was stuck";
}

void CollectorProcess::wait() {
  for (int status = 0; pid_ != 0; watch()) {
    if (waitpid(pid_, &status, WNOHANG) != 0) return on_ended(status, false);
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

void CollectorProcess::on_ended(int wait_status, bool was_out_of_memory) {
  pid_ = 0;
  receive(0);
  std::string& reason = result_.stop_reason;
  if (has_finished_ || !reason.empty()) return;
  if (was_out_of_memory) {
    reason = "the kernel killed memtally's collector for lack of memory";
  } else if (WIFSIGNALED(wait_status)) {
    reason = fmt::format("memtally's collector died of signal {} ({})", WTERMSIG(wait_status),
                         strsignal(WTERMSIG(wait_status)));
  } else if (WEXITSTATUS(wait_status) == kCollectorOutOfMemory) {
    reason = "memtally's collector ran out of memory";
  } else {
    reason = "memtally's collector failed" + (failure_.empty() ? "" : ": " + failure_);
  }
}

}  // namespace memtally::collect
