#include "probe/runtime/rss_snapshots.hpp"

#include "probe/runtime/emit.hpp"
#include "probe/runtime/looks.hpp"
#include "probe/runtime/side_stack.hpp"
#include "wire/process_events.hpp"

namespace memtally::probe {

namespace {

[[gnu::noinline]] void ask_and_wait(bool is_last_chance) {
  send(wire::AboutToShrink{is_last_chance});
  if (is_last_chance) return wait_for_collector();
  if (is_recording() && !connection.ring.flush()) stop_recording();
}

}  // namespace

void wait_for_snapshot(bool is_last_chance) {
  with_stack_room([=] { ask_and_wait(is_last_chance); });
}

void report_failed_request(size_t bytes, const unwind::Registers& caller) {
  if (!is_recording()) return;
  send_from(&caller, wire::RequestFailed{bytes});
  // A program that tries again and again is slowed by 1% at most.
  constexpr uint64_t kMinIntervalNs = 20'000'000;
  static constinit std::atomic<uint64_t> next_wait_ns;
  const uint64_t now_ns = wire::kernel_monotonic_ns();
  if (now_ns < next_wait_ns.load()) return;
  next_wait_ns.store(now_ns + kMinIntervalNs);
  wait_for_snapshot(false);
}

}  // namespace memtally::probe
