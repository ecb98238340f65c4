// Gives memtally's Python module the way into the probe, so that its scopes, steps and counters are recorded
// for as long as the process is.
#include "probe/runtime/adapter.hpp"
#include "probe/runtime/emit.hpp"

MEMTALLY_HOOK memtally::wire::SendFunction memtally_probe_send_v1;

namespace memtally::probe::python {
namespace {

void connect_python_module(const imports::LoadedModule& module) {
  if (void** entry = nullptr; module.find("memtally_python_probe_entry", entry))
    module.rebind(entry, reinterpret_cast<void*>(&memtally_probe_send_v1));
}

MEMTALLY_ADAPTER kAnnotationsAdapter{.apply = connect_python_module};

}  // namespace
}  // namespace memtally::probe::python
