#include "probe/runtime/rss_snapshots.hpp"

#include "probe/runtime/emit.hpp"
#include "probe/runtime/side_stack.hpp"
#include "wire/process_events.hpp"

namespace memtally::probe {

namespace {

[[gnu::noinline]] void ask_and_wait(bool is_last_chance) {
  send(wire::AboutToShrink{is_last_chance});
  if (is_recording() && !connection.ring.flush()) stop_recording();
}

}  // namespace

void wait_for_snapshot(bool is_last_chance) {
  with_stack_room([=] { ask_and_wait(is_last_chance); });
}

}  // namespace memtally::probe
