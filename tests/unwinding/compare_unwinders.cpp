// Preloaded into a real program: at every malloc, walks the stack with the tuned unwinder, the general one
// and libgcc's, asks for a shortcut, and says at exit how many stacks it compared and how many differed.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>

#include "libgcc_walk.hpp"
#include "unwind/shortcuts.hpp"

extern "C" void* __libc_malloc(size_t bytes);

namespace {

using memtally::unwind::Frame;
using memtally::unwind::Walker;

std::atomic<long> stacks, frames, differences;
struct Unwinders {
  Walker tuned, general;
  memtally::unwind::Shortcuts shortcuts;
};
thread_local Unwinders* unwinders;
thread_local bool is_comparing;

[[gnu::destructor]] void print_counts() {
  dprintf(STDERR_FILENO, "compared %ld stacks, %ld frames, %ld differ\n", stacks.load(), frames.load(),
          differences.load());
}

}  // namespace

extern "C" void* malloc(size_t bytes) noexcept {
  if (!is_comparing) {
    is_comparing = true;
    if (!unwinders) {
      unwinders = static_cast<Unwinders*>(
          mmap(nullptr, sizeof(Unwinders), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    }
    auto& [tuned, general, shortcuts] = *unwinders;
    const uint64_t known = shortcuts.find(memtally::unwind::caller());
    tuned.walk(memtally::unwind::caller());
    if (!known) shortcuts.offer(tuned);
    general.walk_generally(memtally::unwind::caller());
    ++stacks;
    frames += static_cast<long>(general.frames().size());
    differences += !std::ranges::equal(tuned.frames(), general.frames(), {}, &Frame::ip, &Frame::ip) ||
                   (known && known != general.hash()) || !libgcc_agrees(tuned);
    is_comparing = false;
  }
  return __libc_malloc(bytes);
}
