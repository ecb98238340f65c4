// what: Allocates and maps on stacks with 1 KiB to spare or less: a fiber's, one in a local array, and one for signals.
// build: -O2 -g -Wl,-z,now {src} -o {out}
// exit: 0
// expect: leaked site_fiber;site_work 20000
// expect: leaked main;site_handler;site_work 10000
// expect: allocations site_work 1200
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#define SITE __attribute__((noinline, noipa))

static inline void* keep(void* p) {
  __asm__ volatile("" : "+r"(p) : : "memory");
  return p;
}

enum { ROOM = 32768, PAINT = 0x5a };
// The size of the kernel's own frame depends on the processor. With AVX-512, 4 KiB leaves about 700 bytes.
#ifdef __x86_64__
enum { SIGNAL_ROOM = 700 };
#else
enum { SIGNAL_ROOM = 1024 };
#endif
static ucontext_t back, fiber;

SITE void site_work(void) {
  keep(malloc(100));
  free(keep(realloc(keep(malloc(50)), 70000)));
  munmap(keep(mmap(NULL, 8 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)), 8 << 20);
}
SITE void site_fiber(void) {
  for (int i = 0; i < 100; i++) site_work();
}
SITE void site_handler(int number) {
  if (number == SIGUSR1) site_work();
  keep(NULL);
}

static size_t used_bytes(const char* room) {
  size_t unused = 0;
  while (unused < ROOM && room[unused] == PAINT) unused++;
  return ROOM - unused;
}

static size_t run_fiber(char* room) {
  memset(room, PAINT, ROOM);
  getcontext(&fiber);
  fiber.uc_stack = (stack_t){.ss_sp = room + ROOM - 1024, .ss_size = 1024};
  fiber.uc_link = &back;
  makecontext(&fiber, site_fiber, 0);
  swapcontext(&back, &fiber);
  return used_bytes(room);
}

static size_t run_handler(char* room, int number, int times) {
  memset(room, PAINT, ROOM);
  const stack_t stack = {.ss_sp = room, .ss_size = ROOM};
  const struct sigaction action = {.sa_handler = site_handler, .sa_flags = SA_ONSTACK};
  if (sigaltstack(&stack, NULL) || sigaction(number, &action, NULL)) exit(1);
  for (int i = 0; i < times; i++) raise(number);
  return used_bytes(room);
}

int main(void) {
  static char elsewhere[ROOM];
  char local[ROOM];
  free(keep(malloc(1)));
  const size_t frame = run_handler(elsewhere, SIGUSR2, 1);
  const size_t used[] = {run_fiber(elsewhere), run_fiber(local),
                         run_handler(elsewhere, SIGUSR1, 100) - frame};
  fprintf(stderr, "used %zu, %zu and %zu bytes\n", used[0], used[1], used[2]);
  if (used[0] > 1024 || used[1] > 1024 || used[2] > SIGNAL_ROOM) return 2;
  puts("ok");
}
