// How an adapter joins the probe. Every source under probe/adapters/ is compiled in, and an adapter registers
// itself with one definition, so no other file names it:
//
//     MEMTALLY_ADAPTER kAdapter{consider, apply};
//
// tests/programs/adapter/arena_adapter.cpp is a whole adapter that reports a named heap.
#pragma once

#include "probe/runtime/imports/interception.hpp"

namespace memtally::probe {

/// The probe shows each module to every adapter, after the module is relocated and before its code has run.
/// Adapters come in no particular order, but every `consider` sees a module before any `apply` does.
///
/// A probe that starts late (late_start.hpp) also shows them modules whose code is running. It takes back
/// what they have rebound when it leaves. At its next start, it calls `apply` again, but not `consider`.
///
/// The alignment equals the size, so that the linker leaves no gap between two of them.
struct alignas(64) Adapter {
  /// Looks whether the module is the library that the adapter is for. May be null, like the others.
  void (*consider)(const imports::LoadedModule& module) = nullptr;
  /// Routes the module's calls of that library through the adapter's hooks.
  void (*apply)(const imports::LoadedModule& module) = nullptr;
  /// Whether the module is a tensor library that `consider` never saw. The user is then warned.
  bool (*was_missed)(const imports::LoadedModule& module) = nullptr;
  /// Sends what the adapter has held back, since the process is about to exit or to exec. This may be a
  /// signal handler, and an exec may fail.
  void (*flush)() = nullptr;
  /// For hooks that are installed otherwise than by rebinding. It is called with true at the end of each late
  /// start. It is called with false when the probe leaves, which may be from inside any call of malloc.
  void (*turn)(bool is_on) = nullptr;

  /// An adapter that only intercepts some functions of one library.
  template <imports::Interception& kCalls>
  static constexpr Adapter of() {
    return {[](const imports::LoadedModule& module) { kCalls.consider(module); },
            [](const imports::LoadedModule& module) { kCalls.apply(module); }};
  }
};

/// False while the adapters are being shown the modules that the program started with.
extern bool adapters_have_started [[gnu::visibility("hidden")]];

}  // namespace memtally::probe

/// The linker gathers these definitions into one array. A constructor could not register them, since it might
/// run after the probe has started.
#define MEMTALLY_ADAPTER [[gnu::used, gnu::section("memtally_adapters")]] constexpr ::memtally::probe::Adapter
