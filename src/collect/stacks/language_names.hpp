// Turns the symbols that Rust and Cython make into the names that their source has.
#pragma once

#include <string>

namespace memtally::collect {

/// `function` has been through the C++ demangler, and comes back unchanged if it is of another language.
/// Rust's hashes are left out, so that two builds have the same names.
std::string source_name(std::string function);

}  // namespace memtally::collect
