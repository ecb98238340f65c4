// The references that a Python object holds.
//
// The containers that programs keep their data in are decoded, so that their spare room is passed over and
// their attributes have names. Of any other object, each word counts that has another object's address. The
// links of the cycle collector lie before an object, and are never read.
#pragma once

#include "holders/python_memory.hpp"

namespace memtally::holders::python {

/// `end` is that of the object's block.
void for_each_edge(Memory& memory, uint64_t object, const Type& type, uint64_t end, EdgeVisitor visit);

/// The variables of a frame. Returns where its stack of temporaries begins, or 0 if it is no frame.
uint64_t for_each_variable(Memory& memory, uint64_t frame, EdgeVisitor visit);

/// The code that a frame object or a generator runs, or null.
const Code* code_run_by(Memory& memory, uint64_t object, const Type& type);

}  // namespace memtally::holders::python
