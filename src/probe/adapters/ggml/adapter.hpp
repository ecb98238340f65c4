// Reports the tensors of ggml, the library under llama.cpp and whisper.cpp, where it is a shared library.
//
// Each backend buffer is a pool. Weights and the KV cache are buffers in theirs. A compute buffer counts
// whole, because its activations reuse the same bytes; they are views, which live until the thread's next
// graph.
#pragma once

#include "probe/runtime/imports/loaded_module.hpp"

namespace memtally::probe::ggml {

void consider(const imports::LoadedModule& module);
void apply(const imports::LoadedModule& module);
bool was_missed(const imports::LoadedModule& module);

}  // namespace memtally::probe::ggml
