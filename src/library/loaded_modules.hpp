// Turns this process's return addresses into places that outlast a dlclose, and places into frames.
// Thread-safe. What is learnt of a module is kept for as long as the process lives.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "memtally/stack.hpp"
#include "unwind/walker.hpp"

namespace memtally::library {

class ModuleFile;

struct CallSite {
  ModuleFile* module = nullptr;  ///< Null for generated code.
  uint64_t offset = 0;           ///< Inside the call instruction, as the file numbers it. Else the address.
};

/// Call before each walk. If a module has been unloaded, drops whatever is cached by address.
void notice_unloads();

/// The modules of `frames` must still be loaded.
std::vector<CallSite> call_sites_of(std::span<const unwind::Frame> frames);

/// Reads a module's symbols the first time that one of its sites is named.
void append_frames(const CallSite& site, std::vector<Frame>& frames);

}  // namespace memtally::library
