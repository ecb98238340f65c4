// what: A timer's handler leaves by siglongjmp, a thousand times, from wherever its thread is within a hook.
// build: -O2 -g {src} -o {out}
// exit: 0
// expect: leaked main;site_after 4000
// expect: allocations main;site_after 400001
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static sigjmp_buf start;
static void leave(int number) { siglongjmp(start, number); }

void* volatile kept;

// mprotect, unlike malloc, may be abandoned half way. The depth varies, so that stacks are walked anew.
__attribute__((noinline, noipa)) void protect(void* page, unsigned path) {
  if (path < 2) {
    mprotect(page, 4096, PROT_READ);
  } else if (path % 2) {
    protect(page, path / 2);
    kept = page;
  } else {
    protect(page, path / 2);
    kept = NULL;
  }
}

__attribute__((noinline, noipa)) void site_after(void) {
  for (int i = 0; i < 400000; i++) free(kept = malloc(8));
  kept = malloc(4000);
}

int main(void) {
  static volatile unsigned jumps, path;
  static char page[65536] __attribute__((aligned(65536)));
  signal(SIGALRM, leave);
  sigsetjmp(start, 1);
  if (jumps++ < 1000) {
    ualarm(300, 0);
    for (;;) protect(page, 4096 + path++ % 4096);
  }
  site_after();
  puts("ok");
}
