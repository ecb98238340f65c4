// endless_stacks ROUNDS: every round takes a new path through a recursion, and so makes new stacks. At the
// end of each path it makes a temporary and leaks 24 bytes. Last of all, it leaks from two stacks that are
// heavy.
#include <stdlib.h>

#define SITE __attribute__((noinline, noipa))

static void* volatile last;

SITE void site_temporary(void) { free(last = malloc(100)); }
SITE void site_trickle(void) { last = malloc(24); }
SITE void site_large(void) { last = malloc(64 << 20); }
SITE void site_many(void) { last = malloc(1000); }

SITE void descend(unsigned path, int depth, void (*site)(void)) {
  if (depth == 0) {
    site();
  } else if (path & 1) {
    descend(path >> 1, depth - 1, site);
    __asm__ volatile("nop");
  } else {
    descend(path >> 1, depth - 1, site);
    __asm__ volatile("nop; nop");
  }
}

int main(int argc, char** argv) {
  const unsigned rounds = argc > 1 ? atoi(argv[1]) : 1;
  for (unsigned round = 0; round < rounds; round++) {
    descend(round, 24, site_temporary);
    descend(round, 24, site_trickle);
  }
  descend(0, 30, site_large);
  for (int i = 0; i < 10000; i++) descend(0, 30, site_many);
  return 0;
}
