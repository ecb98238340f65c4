// Prints a label, a line number and the ELF address of a call, for several kinds of caller.
#include <link.h>

#include <cstdio>

#define KEPT __attribute__((noinline))
#define INLINED inline __attribute__((always_inline))

// The empty statement keeps the call from becoming a jump.
#define MARK(label)        \
  mark((label), __LINE__); \
  asm volatile("")

KEPT void mark(const char* label, int line) {
  const auto address = reinterpret_cast<ElfW(Addr)>(__builtin_return_address(0));
  std::printf("%s %d %lu\n", label, line, address - 1 - _r_debug.r_map->l_addr);
}

namespace shapes {

INLINED void inner(int) { MARK("inlined"); }

namespace {
struct Private {
  static INLINED void middle() { inner(0); }
};
}  // namespace

KEPT void outer() { Private::middle(); }

}  // namespace shapes

static KEPT void file_local(int) { MARK("static"); }

extern "C" KEPT void f() { MARK("plain"); }

int main(int count, char**) {
  struct Local {
    static KEPT void run() { MARK("nested"); }
  };
  shapes::outer();
  file_local(count);
  f();
  Local::run();
}
