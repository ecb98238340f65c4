// What CUPTI allocates while it works for memtally is the profiler's memory, and not the program's.
#pragma once

namespace memtally::probe::cuda {

/// Routes the allocations of the library that `cupti` was filled from through hooks that say so.
void ignore_cupti_allocations();

}  // namespace memtally::probe::cuda
