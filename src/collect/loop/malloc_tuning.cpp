#include "collect/loop/malloc_tuning.hpp"

#include <malloc.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <utility>

#include "collect/process/proc_files.hpp"

namespace memtally::collect {
namespace {

/// From this size on, the heap asks for huge pages. Each takes 2 MiB, which would bloat a smaller heap.
constexpr int kLargeHeapBytes = 24 << 20;
/// The heap grows by this much at a time, so that most of it is advised before it is touched.
constexpr int kHeapStepBytes = 64 << 20;

uintptr_t heap_end() { return page_floor(reinterpret_cast<uintptr_t>(sbrk(0))); }

bool has_address_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_AS, &limit);
  return limit.rlim_cur != RLIM_INFINITY;
}

}  // namespace

MallocTuning::MallocTuning() : advised_end_(heap_end()) {}

void MallocTuning::prepare() {
  // Each further arena reserves 64 MiB of address space.
  if (has_address_limit()) mallopt(M_ARENA_MAX, 1);
  // With a much lower threshold, every snapshot of RSS would map its tables and fault them in again.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 2 * kHeapStepBytes);
}

void MallocTuning::review() {
  const uintptr_t end = heap_end();
  if (!is_large_ && end < advised_end_ + kLargeHeapBytes) return;
  if (!std::exchange(is_large_, true)) {
    if (!has_address_limit()) mallopt(M_TOP_PAD, kHeapStepBytes);
    // A block with a mapping of its own would not be advised.
    mallopt(M_MMAP_MAX, 0);
  }
  if (end > advised_end_) madvise(reinterpret_cast<void*>(advised_end_), end - advised_end_, MADV_HUGEPAGE);
  advised_end_ = end;
}

}  // namespace memtally::collect
