// Finds a program's modules and optimizers in its Python frames, and marks their tensors.
//
// PyTorch's own hooks would do that too, but they send every call down a slower path and make torch.compile
// trace them. Here no Python code runs: the objects are only read, when their thread has just taken the GIL.
#pragma once

#include <cstdint>

namespace memtally::probe::torch {

/// The module whose call the thread is in, or 0. It needs no GIL.
uint64_t innermost_module();

/// Each makes the calling thread look at its frames when it next takes the GIL.
void on_operation();
void on_optimizer_step();
void on_out_of_memory();

}  // namespace memtally::probe::torch
