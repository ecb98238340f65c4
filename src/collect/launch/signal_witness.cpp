#include "collect/launch/signal_witness.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>

#include "collect/process/proc_files.hpp"

namespace memtally::collect {
namespace {

enum class WitnessOrder : uint8_t { count, watch, rest };

SignalWitness::Counts take_pending_signals() {
  SignalWitness::Counts counts{};
  sigset_t all;
  sigfillset(&all);
  const timespec at_once{};
  for (int signal = 0; (signal = sigtimedwait(&all, nullptr, &at_once)) > 0;) ++counts[signal];
  return counts;
}

[[noreturn]] void serve_as_witness(Channel channel, pid_t supervisor, pid_t program) noexcept {
  // Under another name, it is not hit by `pkill memtally`.
  prctl(PR_SET_NAME, "signal-witness");
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  base::close_inherited_descriptors(false);
  constexpr int kWatchIntervalMs = 50;
  for (bool is_watching = false; channel.is_open();) {
    const auto order = channel.receive_value<WitnessOrder>(is_watching ? kWatchIntervalMs : -1);
    if (order == WitnessOrder::count) {
      channel.send_value(take_pending_signals());
    } else if (order) {
      is_watching = order == WitnessOrder::watch;
    } else if (is_watching && ProcFiles(program).is_stopped() == false) {
      kill(supervisor, SIGCONT);
    }
  }
  _exit(0);
}

}  // namespace

SignalWitness::SignalWitness(pid_t program) {
  const pid_t supervisor = getpid();
  pid_ = channel_.fork([&](Channel far_end) { serve_as_witness(std::move(far_end), supervisor, program); });
}

SignalWitness::~SignalWitness() {
  if (pid_ == 0) return;
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

SignalWitness::Counts SignalWitness::take_signals() {
  constexpr int kPatienceMs = 2000;
  Counts sum{};
  if (!channel_.send_value(WitnessOrder::count)) return sum;
  // An answer that was late last time comes first.
  for (int wait_ms = kPatienceMs; const auto counts = channel_.receive_value<Counts>(wait_ms); wait_ms = 0) {
    for (size_t signal = 0; signal < sum.size(); ++signal) sum[signal] += (*counts)[signal];
  }
  return sum;
}

void SignalWitness::watch_program(bool is_on) {
  channel_.send_value(is_on ? WitnessOrder::watch : WitnessOrder::rest);
}

}  // namespace memtally::collect
