// what: Takes anonymous memory by mapping /dev/zero, privately and shared, beside a mapping of a real file.
// build: -O2 -g {src} -o {out}
// exit: 0
// expect: allocated site_private 8388608
// expect: leaked site_private 7340032
// expect: peak site_shared 2097152
// expect: leaked site_shared 0
// expect: allocated site_file 0
// expect: allocated site_read_only 0
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#define SITE __attribute__((noinline, noipa))

static inline void* keep(void* p) {
  __asm__ volatile("" : "+r"(p) : : "memory");
  return p;
}

enum { MIB = 1 << 20, RW = PROT_READ | PROT_WRITE };

SITE char* site_private(int file) { return keep(mmap(NULL, 8 * MIB, RW, MAP_PRIVATE, file, 0)); }
SITE char* site_shared(int file) { return keep(mmap(NULL, 2 * MIB, RW, MAP_SHARED, file, 0)); }
SITE char* site_read_only(int file) { return keep(mmap(NULL, MIB, PROT_READ, MAP_PRIVATE, file, 0)); }
SITE char* site_file(int file) { return keep(mmap(NULL, MIB, RW, MAP_PRIVATE, file, 0)); }

int main(void) {
  const int zero = open("/dev/zero", O_RDWR);
  char* own = site_private(zero);
  char* shared = site_shared(zero);
  if (site_read_only(zero) == MAP_FAILED) return 1;
  close(zero);
  char* file = site_file(open("/proc/self/exe", O_RDONLY));
  if (own == MAP_FAILED || shared == MAP_FAILED || file == MAP_FAILED) return 1;
  munmap(own, MIB);
  munmap(shared, 2 * MIB);
  puts("ok");
}
