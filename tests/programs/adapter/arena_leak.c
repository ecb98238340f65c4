// Leaks steadily in the arena. So does a forked child, which also frees a block that it inherited.
#include <unistd.h>

#include "arena.h"

static void* serve(int requests) {
  void* entry = NULL;
  for (int i = 0; i < requests; ++i) {
    void* scratch = arena_alloc(1000);
    entry = arena_alloc(4096);  // This line leaks.
    arena_free(scratch);
    usleep(1000);
  }
  return entry;
}

int main(void) {
  void* inherited = serve(1);
  if (arena_alloc(5000)) return 1;
  if (fork() == 0) arena_free(inherited);
  serve(1000);
}
