// What the collector needs to know of a program's file.
#pragma once

#include <cstdint>
#include <string>

namespace memtally::collect {

/// Why the loader will not put the probe into this program, as in "it is statically linked"; else empty.
std::string why_not_recordable(const std::string& path);

/// How much address space an executable or a library takes, its zeroed data included; 0 if it is neither.
uint64_t loaded_bytes(const std::string& path);

}  // namespace memtally::collect
