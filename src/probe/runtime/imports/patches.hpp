// What a late probe has changed in other modules, so that it can put everything back when it leaves. A
// preloaded probe never leaves, and keeps no such record.
#pragma once

#include <link.h>

#include <cstdint>
#include <optional>

#include "probe/runtime/side_stack.hpp"

namespace memtally::probe::imports {

/// A word of a module's data that points at a hook.
struct Patch {
  const void* module;  ///< Its dynamic section, by which to tell it from a later module at the same address.
  void** slot;
  void* original;
  void* hook;
};

/// An entry of a module's symbol table that names a hook. The loader binds slots by it without the probe's
/// knowledge.
struct Redirection {
  const link_map* module;  ///< libc or the allocator, which are never unloaded.
  const char* name;
  uintptr_t original;
  uintptr_t hook;
};

/// Call these before making the change. False if there is no room, and then it must not be made.
bool note_patch(const Patch& patch);
bool note_redirection(const Redirection& redirection);

/// Puts back all that has been changed. No module may be unloaded meanwhile.
void undo_patches();

/// Calls `patch`, and then makes again those of the undone patches that it has not made. An adapter hooks a
/// table of methods or a type only once.
void redo_patches_after(void (*patch)());

/// Keeps other threads from sealing a page again that this one has unsealed. A preloaded probe needs no such
/// care, since it changes a module before any other thread can.
class ScopedUnsealing {
 public:
  ScopedUnsealing();
  ~ScopedUnsealing();
  ScopedUnsealing(const ScopedUnsealing&) = delete;
  ScopedUnsealing& operator=(const ScopedUnsealing&) = delete;

 private:
  std::optional<ScopedBlockSignals> blocked_;
};

}  // namespace memtally::probe::imports
