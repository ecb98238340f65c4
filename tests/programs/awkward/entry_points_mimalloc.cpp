// what: Mixes mimalloc's own functions with the standard ones, and binds them lazily.
// build: -O2 -g -Wl,-z,lazy {src} -o {out} -lmimalloc
// exit: 0
// expect: allocations site_standard 200
// expect: leaked site_standard 0
// expect: allocations site_own 100
// expect: leaked site_own 5000
// expect: leaked site_zeroed 30000
// expect: leaked site_resized 300000
#include <mimalloc.h>

#include <cstdio>
#include <cstdlib>

#define SITE extern "C" __attribute__((noinline, noipa))

static inline void* keep(void* p) {
  asm volatile("" : "+r"(p) : : "memory");
  return p;
}

SITE void* site_standard() { return keep(malloc(1000)); }
SITE void* site_own() { return keep(mi_malloc_aligned(100, 64)); }
SITE void* site_zeroed() { return keep(mi_calloc(10, 30)); }
SITE void* site_resized(void* block) { return keep(mi_reallocn(block, 30, 100)); }

int main() {
  for (int i = 0; i < 100; i++) {
    mi_free(site_standard());
    site_resized(site_standard());
    site_zeroed();
    void* block = site_own();
    if (i % 2) free(block);
  }
  puts("ok");
}
