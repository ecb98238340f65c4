#include "probe/runtime/looks.hpp"

#include <sys/prctl.h>
#include <sys/socket.h>

#include "probe/runtime/connection.hpp"
#include "probe/runtime/emit.hpp"

#ifdef __x86_64__
extern "C" [[gnu::visibility("hidden")]] void memtally_finish_transfer_entry();
#endif

namespace memtally::probe {

constinit wire::PythonFacts python_facts;

wire::LookAddresses look_addresses() {
#ifdef __x86_64__
  return {id_of(&python_facts), reinterpret_cast<uintptr_t>(&memtally_finish_transfer_entry)};
#else
  return {id_of(&python_facts)};
#endif
}

void allow_tracing_by_peer(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  // From inside another pid namespace, the peer has no pid.
  if (wire::system_call(SYS_getsockopt, socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.pid > 0)
    wire::system_call(SYS_prctl, PR_SET_PTRACER, peer.pid);
}

void wait_for_collector() {
  if (!is_recording()) return;
  connection.ring.flush() ? connection.ring.wait_for_look() : stop_recording();
}

}  // namespace memtally::probe
