#include "probe/pictures.hpp"

#include "probe/emit.hpp"
#include "wire/process_events.hpp"

namespace memtally::probe {

void wait_for_picture(bool is_last_chance) {
  send(wire::AboutToShrink{is_last_chance});
  if (is_recording() && !connection.ring.flush()) stop_recording();
}

}  // namespace memtally::probe
