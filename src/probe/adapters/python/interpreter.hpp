// Finds CPython in the process, checks that its layout is a known one, and tells code objects apart.
#pragma once

#include <cstdint>

#include "probe/adapters/python/layout.hpp"
#include "unwind/walker.hpp"

namespace memtally::probe::python {

struct Interpreter {
  Layout layout;
  const void* (*thread_state)();  ///< The calling thread's, or null. Needs no GIL.
  int (*is_finalizing)();
};

extern Interpreter adopted [[gnu::visibility("hidden")]];
/// The generation of modules in which it was last found.
extern constinit std::atomic<uint32_t> found_in_generation [[gnu::visibility("hidden")]];
const Interpreter* look_for_interpreter();

/// Null if there is none, or if it has been unloaded.
inline const Interpreter* interpreter() {
  const bool is_found = found_in_generation.load(std::memory_order_acquire) == unwind::current_generation();
  return is_found ? &adopted : look_for_interpreter();
}

constexpr unsigned kCodeDeathBits = 14;
extern uint32_t code_deaths [[gnu::visibility("hidden")]][1 << kCodeDeathBits];

inline uint32_t& deaths_at(const void* code) {
  return code_deaths[reinterpret_cast<uintptr_t>(code) * 0x9e3779b97f4a7c15 >> (64 - kCodeDeathBits)];
}

/// Changes whenever a code object at this address is freed, or at another address that shares its counter.
inline uint32_t code_generation(const void* code) {
  return __atomic_load_n(&deaths_at(code), __ATOMIC_RELAXED);
}

}  // namespace memtally::probe::python
