// What the Python module calls, through ctypes, to reach the probe.
//
// It is not the C API, because a Python process should get nothing more than this: no thread, and no library
// besides libc that could clash with those of its other packages. It needs no Python headers either, so one
// build serves every version.
#include "library/recorder.hpp"
#include "memtally/clock.hpp"
#include "wire/annotations.hpp"
#include "wire/counter_events.hpp"
#include "wire/looks.hpp"

#define MEMTALLY_PYTHON_ENTRY extern "C" __attribute__((visibility("default")))

using memtally::monotonic_ns;
using memtally::library::send;
namespace wire = memtally::wire;

extern "C" {
/// The probe sets this while it records the process: see probe/adapters/python/annotations.cpp.
__attribute__((visibility("default"))) wire::SendFunction* memtally_python_probe_entry = nullptr;
}

wire::SendFunction* memtally::library::probe_entry() noexcept {
  return __atomic_load_n(&memtally_python_probe_entry, __ATOMIC_ACQUIRE);
}

MEMTALLY_PYTHON_ENTRY void begin_scope(const char* name, uint64_t token) {
  send(wire::OperationBegin{.time_ns = monotonic_ns(), .name = name, .is_phase = true, .token = token},
       __builtin_return_address(0));
}

MEMTALLY_PYTHON_ENTRY void end_scope(uint64_t token) { send(wire::OperationEnd{monotonic_ns(), token}); }

MEMTALLY_PYTHON_ENTRY void end_step() { send(wire::Step{monotonic_ns()}); }

MEMTALLY_PYTHON_ENTRY void look() { send(wire::LookRequested{}); }

MEMTALLY_PYTHON_ENTRY void change_counter(const char* category, const char* name, const char* description,
                                          const char* units, bool is_delta, int64_t raw) {
  send(wire::CounterChanged{.time_ns = monotonic_ns(),
                            .category = category,
                            .name = name,
                            .description = description,
                            .units = units,
                            .is_delta = is_delta,
                            .raw = raw});
}
