// Reads names and line numbers out of a code object. Needs no GIL, since all of that is immutable.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "probe/adapters/python/layout.hpp"

namespace memtally::probe::python {

/// A str object as UTF-8, with the raw bytes of a file name that was not. Uses `scratch` unless it is ASCII.
std::string_view text_of(const Layout& layout, const void* text, std::span<char> scratch);

/// The line of an instruction, counted in two-byte units from the first; 0 if it has none. It is not
/// reentrant, so a signal handler that has interrupted it must not call it.
uint32_t line_of(const Layout& layout, const void* code, intptr_t instruction);

}  // namespace memtally::probe::python
