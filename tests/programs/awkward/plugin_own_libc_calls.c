// what: A plugin loaded with RTLD_DEEPBIND reaches libc's mmap64 and malloc, and its host calls __libc_malloc.
// build: -O2 -g -DPLUGIN -shared -fPIC {src} -o {out}.so
// build: -O2 -g {src} -o {out} -ldl
// exit: 0
// expect: leaked main;site_plugin 1049076
// expect: leaked main;site_alias 300
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#define SITE __attribute__((noinline, noipa))

static inline void* keep(void* p) {
  __asm__ volatile("" : "+r"(p) : : "memory");
  return p;
}

#ifdef PLUGIN
SITE void site_plugin(void) {
  keep(mmap64(NULL, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  keep(malloc(500));
  free(keep(malloc(900)));
}
#else
void* __libc_malloc(size_t bytes);
void __libc_free(void* block);

SITE void site_alias(void) {
  keep(__libc_malloc(300));
  __libc_free(keep(__libc_malloc(700)));
}

int main(int argc, char** argv) {
  (void)argc;
  char path[4096];
  snprintf(path, sizeof path, "%s.so", argv[0]);
  void* plugin = dlopen(path, RTLD_NOW | RTLD_DEEPBIND);
  if (!plugin) return 1;
  ((void (*)(void))dlsym(plugin, "site_plugin"))();
  site_alias();
  puts("ok");
}
#endif
