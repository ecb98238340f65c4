// The names that a program registers with NVTX: domains and strings. Thread-safe, without locks or malloc.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace memtally::probe::nvtx {

/// Handles are smaller than 2 to this power.
constexpr int kNameHandleBits = 16;

/// The same handle for the same text, in every shared object. 0, with a warning, once the table is full.
uintptr_t register_name(std::string_view text);

/// Empty for anything that is not a handle.
std::string_view registered_name(uintptr_t handle);

}  // namespace memtally::probe::nvtx
