// Gives CUPTI up to a program that wants it for itself, as torch.profiler and jax.profiler do.
#pragma once

namespace memtally::probe::cuda {

/// The real function behind one that dlsym found in libcupti. That may be `function` itself.
void* without_handover(void* function);

}  // namespace memtally::probe::cuda
