// Reports where a thread is while an extension module has released the GIL. A library does so before it waits
// for its own threads, and those have no Python frames: see collect/stacks/thread_origins.hpp.
#include "probe/adapters/python/waits.hpp"

#include <cstring>
#include <utility>

#include "probe/adapters/python/interpreter.hpp"
#include "probe/runtime/adapter.hpp"
#include "probe/runtime/adapters.hpp"
#include "probe/runtime/emit.hpp"
#include "wire/python_events.hpp"

namespace memtally::probe {

constinit std::atomic<bool> has_native_threads;

namespace python {

void (*after_taking_gil)();

namespace {

void* (*real_release_gil)();
void (*real_take_gil)(void* thread_state);
constinit thread_local bool is_waiting = false;

void* release_gil() {
  if (has_native_threads.load(std::memory_order_relaxed)) {
    is_waiting = true;
    send_with_stack(wire::Waits{true});
  }
  return real_release_gil();
}

// The real call ends the thread if Python is finalizing, so the event comes first.
void take_gil(void* thread_state) {
  if (std::exchange(is_waiting, false)) send(wire::Waits{false});
  real_take_gil(thread_state);
  if (after_taking_gil) after_taking_gil();
}

constexpr imports::Hook kGilHooks[] = {imports::Hook::of<real_release_gil, release_gil>("PyEval_SaveThread"),
                                       imports::Hook::of<real_take_gil, take_gil>("PyEval_RestoreThread")};
constinit imports::Interception gil_calls(kGilHooks);

void watch_waits(const imports::LoadedModule& module) {
  const Interpreter* python = interpreter();
  if (!python || !module.extent().map) return;
  // Python's own modules have no threads of their own.
  const void* own_code = reinterpret_cast<void*>(python->thread_state);
  if (module.contains(own_code) || std::strstr(module.extent().map->l_name, "/lib-dynload/")) return;
  gil_calls.consider(imports::LoadedModule(own_code));
  gil_calls.apply(module);
}

MEMTALLY_ADAPTER kWaitsAdapter{.apply = watch_waits};

}  // namespace
}  // namespace python
}  // namespace memtally::probe
