// Routes the calls of some of one library's functions through hooks, by rebinding its callers' imports.
//
// The probe exports none of these names. So a process that is not being recorded is untouched, a program that
// looks for the library with dlsym is not misled, and a second copy of the library keeps its own callers.
#pragma once

#include <span>

#include "probe/runtime/imports/loaded_module.hpp"

namespace memtally::probe::imports {

/// A function and what replaces it. Constant-initialised, because constructors run too late for the probe.
class Hook {
 public:
  template <auto& kOriginal, auto& kReplacement>
  static constexpr Hook of(const char* symbol) {
    return {symbol, [](void* original) {
              kOriginal = reinterpret_cast<decltype(&kReplacement)>(original);
              return reinterpret_cast<void*>(&kReplacement);
            }};
  }

  const char* symbol;
  /// Stores the original where the replacement finds it, and returns the latter.
  void* (*link)(void* original);
};

class Interception {
 public:
  /// The first hook's function identifies the library.
  constexpr explicit Interception(std::span<const Hook> hooks) : hooks_(hooks) {}

  enum class Role { other, library, second_copy };
  /// Call for each module before `apply` on any module that may use it. The loader's lock must be held.
  Role consider(const LoadedModule& module);

  /// Rebinds the module's imports that lead to the library. A function that the library lacks is left out.
  void apply(const LoadedModule& module) const;

  /// Whether the module's own calls of every hooked function can be rebound.
  bool is_imported_by(const LoadedModule& module) const;

  /// Whether the module has the functions, and `consider` never saw it.
  bool was_missed(const LoadedModule& module) const { return !library_ && module.find(hooks_[0].symbol); }

  /// Leaves alone the library that `consider` has just found.
  void give_up() { originals_[0] = nullptr; }

 private:
  static constexpr size_t kMaxHooks = 8;
  bool is_library_loaded() const;

  std::span<const Hook> hooks_;
  const void* library_ = nullptr;  ///< Its definition of the first hook's function.
  void* originals_[kMaxHooks] = {};
  bool has_second_copy_ = false;
};

}  // namespace memtally::probe::imports
