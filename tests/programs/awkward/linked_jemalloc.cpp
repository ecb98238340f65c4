// what: Links jemalloc, which must still serve malloc and new, and whose own mappings must not be counted a second time.
// build: -O2 -g {src} -o {out} -ljemalloc
// exit: 0
// expect: allocations site_malloc 100
// expect: leaked site_malloc 5000
// expect: allocations site_new 100
// expect: leaked site_new 10000
// expect: allocations site_strdup 100
// expect: leaked site_strdup 550
// expect: allocations site_large 1
// expect: allocated site_large 100000000
// expect: peak site_large 100000000
// expect: leaked site_large 0
#include <jemalloc/jemalloc.h>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#define SITE extern "C" __attribute__((noinline, noipa))

static inline void* keep(void* p) {
  asm volatile("" : "+r"(p) : : "memory");
  return p;
}

struct Object {
  char bytes[200];
};

SITE void* site_malloc() { return keep(malloc(100)); }
SITE void* site_new() { return keep(new Object); }
SITE void* site_strdup(const char* s) { return keep(strdup(s)); }
SITE void* site_large() { return keep(malloc(100000000)); }

static bool owned(void* p) {
  unsigned arena;
  size_t size = sizeof arena;
  return mallctl("arenas.lookup", &arena, &size, &p, sizeof p) == 0;
}

int main() {
  bool served = true;
  for (int i = 0; i < 100; i++) {
    void* block = site_malloc();
    void* object = site_new();
    void* text = site_strdup("0123456789");
    served = served && owned(block) && owned(object);
    if (i % 2) continue;
    free(block);
    delete static_cast<Object*>(object);
    free(text);
  }
  free(site_large());
  if (!served) return 1;
  puts("ok");
}
