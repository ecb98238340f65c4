// what: Mixes jemalloc's own functions with the standard ones. It is bound before the probe has started.
// build: -O2 -g -Wl,-z,now {src} -o {out} -ljemalloc -ldl
// exit: 0
// expect: allocations site_standard 200
// expect: leaked site_standard 0
// expect: leaked site_own 5000
// expect: leaked site_resized 300000
// expect: leaked site_in_place 110
// expect: leaked site_by_handle 700
#include <dlfcn.h>
#include <jemalloc/jemalloc.h>
#include <stdio.h>

#define SITE __attribute__((noinline, noipa))

static inline void* keep(void* p) {
  __asm__ volatile("" : "+r"(p) : : "memory");
  return p;
}

SITE void* site_standard(void) { return keep(malloc(1000)); }
SITE void* site_own(void) { return keep(mallocx(100, MALLOCX_ALIGN(64))); }
SITE void* site_resized(void* block) { return keep(rallocx(block, 3000, 0)); }
SITE int site_in_place(void* block) { return xallocx(block, 110, 0, 0) >= 110; }
SITE void* site_by_handle(void* (*allocate)(size_t, int)) { return keep(allocate(350, 0)); }

int main(void) {
  for (int i = 0; i < 100; i++) {
    i % 2 ? dallocx(site_standard(), 0) : sdallocx(site_standard(), 1000, 0);
    site_resized(site_standard());
    void* block = site_own();
    if (i % 2) free(block);
  }
  if (!site_in_place(keep(malloc(100)))) return 1;
  void* library = dlopen("libjemalloc.so.2", RTLD_NOW);
  site_by_handle(dlsym(library, "mallocx"));
  site_by_handle(dlsym(library, "malloc"));
  puts("ok");
}
