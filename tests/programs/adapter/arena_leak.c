// Leaks steadily in the arena. Then a forked child leaks half as much, and frees a block that it inherited.
#include <sys/wait.h>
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
  void* inherited = serve(1000);
  if (arena_alloc(5000)) return 1;
  if (fork() == 0) {
    arena_free(inherited);
    serve(500);
    return 0;
  }
  int status = 0;
  wait(&status);
  return status != 0;
}
