// Finds CPython in the process, checks that its layout is a known one, and tells code objects apart.
#pragma once

#include <cstdint>

#include "probe/imports/loaded_module.hpp"
#include "probe/python/layout.hpp"

namespace memtally::probe::python {

struct Interpreter {
  Layout layout;
  const void* (*thread_state)();  ///< The calling thread's, or null. Needs no GIL.
  int (*is_finalizing)();
};

/// Adopts the module if it is the interpreter, and warns if that is of an unknown kind.
void consider(const imports::LoadedModule& module, bool is_start_up);

/// Null if there is none, or if it has been unloaded.
const Interpreter* interpreter();

constexpr unsigned kCodeDeathBits = 14;
extern uint32_t code_deaths[1 << kCodeDeathBits];

inline uint32_t& deaths_at(const void* code) {
  return code_deaths[reinterpret_cast<uintptr_t>(code) * 0x9e3779b97f4a7c15 >> (64 - kCodeDeathBits)];
}

/// Changes whenever a code object at this address dies, and now and then for another address's sake.
inline uint32_t code_generation(const void* code) {
  return __atomic_load_n(&deaths_at(code), __ATOMIC_RELAXED);
}

}  // namespace memtally::probe::python
