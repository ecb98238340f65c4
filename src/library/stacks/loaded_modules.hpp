// Turns this process's return addresses into call sites that outlast a dlclose, and those into frames.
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

struct CallSites {
  std::vector<CallSite> sites;
  bool are_permanent = true;  ///< None of their modules can be unloaded while this library runs.
};

/// Returns how many modules have been unloaded, and drops whatever is cached by address if that has changed.
/// It takes the loader's lock.
uint64_t notice_unloads();

/// The modules of `frames` must still be loaded, and unloads must have been noticed.
CallSites call_sites_of(std::span<const unwind::Frame> frames);

/// Reads a module's symbols the first time that one of its sites is named.
void append_frames(const CallSite& site, std::vector<Frame>& frames);

}  // namespace memtally::library
