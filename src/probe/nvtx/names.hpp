// The names that a program registers with NVTX: domains and strings. Thread-safe, without locks or malloc.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace memtally::probe::nvtx {

/// Handles are smaller than 2 to this power.
constexpr int kNameHandleBits = 16;

/// The same handle for the same text, in every shared object. 0, with a warning, once the table is full.
uintptr_t register_name(std::string_view text);

/// Empty for anything that is not a handle.
std::string_view registered_name(uintptr_t handle);

/// As much of `wide` as fits. Not wcstombs, whose result depends on the program's locale.
std::string_view to_utf8(const wchar_t* wide, std::span<char> out);

}  // namespace memtally::probe::nvtx
