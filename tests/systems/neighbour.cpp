// Shares its C++ runtime with the library: what would go wrong if the library had a copy of its own.
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <memtally/counter_registry.hpp>
#include <memtally/error.hpp>
#include <new>

namespace {
constexpr size_t kHeader = 16;
int blocks_made = 0;
}  // namespace

// A block from here cannot be given to free, nor one from malloc to operator delete.
void* operator new(size_t bytes) {
  ++blocks_made;
  return static_cast<char*>(std::malloc(bytes + kHeader)) + kHeader;
}
void operator delete(void* block) noexcept {
  if (block) std::free(static_cast<char*>(block) - kHeader);
}
void operator delete(void* block, size_t) noexcept { operator delete(block); }

int main() {
  memtally::CounterRegistry registry;
  const int before = blocks_made;
  registry.add_category("model");
  std::printf("the library used our operator new: %d\n", blocks_made > before);
  try {
    registry.add_counter({"missing", "tokens", "Tokens"});
  } catch (const std::exception& error) {
    std::printf("caught memtally::Error: %d\n", dynamic_cast<const memtally::Error*>(&error) != nullptr);
  }
  std::printf("uncaught exceptions: %d\n", std::uncaught_exceptions());
}
