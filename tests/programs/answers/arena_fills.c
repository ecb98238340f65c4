// what: a private allocator carves blocks from one mapping, which fills steadily to 60 MiB. No later call
//       is made.
// build: gcc -O2 -g {src} -o {out}
// expect: growth * 40..62
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

int main(void) {
  char* next = mmap(0, 64 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  for (int row = 0; row < 61440; ++row, next += 1024) {
    memset(next, 1, 1024);
    __asm__ volatile("" ::: "memory");
    if (row % 24 == 0) usleep(1000);
  }
}
