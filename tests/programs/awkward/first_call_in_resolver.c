// what: A library's IFUNC resolver asks the kernel something while the loader is still relocating the process.
// build: -O2 -g -DLIBRARY -shared -fPIC -fno-plt -Wl,-z,now {src} -o {out}.so
// build: -O2 -g {src} -o {out} {out}.so
// exit: 0
// expect: leaked main;site_after 4000
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifdef LIBRARY
static const char* right(void) { return "ok"; }
static const char* wrong(void) { return "wrong"; }
static const char* (*choose(void))(void) {
  return syscall(SYS_getpid) > 0 && prctl(PR_GET_DUMPABLE) == 1 ? right : wrong;
}
static const char* chosen(void) __attribute__((ifunc("choose")));
const char* verdict(void) { return chosen(); }
#else
const char* verdict(void);
void* volatile kept;
__attribute__((noinline, noipa)) void site_after(void) { kept = malloc(4000); }

int main(void) {
  site_after();
  puts(verdict());
}
#endif
