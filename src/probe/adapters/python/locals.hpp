// Finds the calling thread's frames of a known function, and reads their arguments. Only that thread changes
// them, so no GIL is needed for an object's address.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace memtally::probe::python {

struct Function {
  std::string_view name;
  std::string_view file_ending;
  mutable std::atomic<uint64_t> known_code = 0;  ///< Stands for the last code object that had both.
};

/// Null if there is none.
const void* innermost_frame_of(const Function& function);
/// The search ends early at `last`, if that is a frame of either.
const void* outermost_frame_of(const Function& one, const Function& other, const void* last = nullptr);
bool runs(const void* frame, const Function& function);

/// The function must have that many locals. Null if it is unbound, and a cell if a closure has captured it.
const void* local_of(const void* frame, size_t index);

}  // namespace memtally::probe::python
