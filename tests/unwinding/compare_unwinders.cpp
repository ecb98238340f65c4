// Preloaded into a real program: at every malloc, walks the stack with the tuned unwinder and with libgcc's,
// and says at exit how many stacks it compared and how many differed.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>

#include "unwind/walker.hpp"

extern "C" void* __libc_malloc(size_t bytes);

namespace {

using memtally::unwind::Frame;
using memtally::unwind::Walker;

std::atomic<long> stacks, frames, differences;
thread_local Walker* walkers;
thread_local bool is_comparing;

[[gnu::destructor]] void print_counts() {
  dprintf(STDERR_FILENO, "compared %ld stacks, %ld frames, %ld differ\n", stacks.load(), frames.load(),
          differences.load());
}

}  // namespace

extern "C" void* malloc(size_t bytes) noexcept {
  if (!is_comparing) {
    is_comparing = true;
    if (!walkers) {
      walkers = static_cast<Walker*>(
          mmap(nullptr, 2 * sizeof(Walker), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    }
    walkers[0].walk(memtally::unwind::caller());
    walkers[1].walk_generally(memtally::unwind::caller());
    ++stacks;
    frames += static_cast<long>(walkers[1].frames().size());
    differences += !std::ranges::equal(walkers[0].frames(), walkers[1].frames(), {}, &Frame::ip, &Frame::ip);
    is_comparing = false;
  }
  return __libc_malloc(bytes);
}
