// what: healthy. Like PostgreSQL, it asks for huge pages, and falls back to ordinary ones when there are
//       none.
// build: gcc -O2 -g {src} -o {out}
// no-finding: *
#include <stddef.h>
#include <sys/mman.h>

int main(void) {
  const size_t bytes = 64 << 20;
  const int access = PROT_READ | PROT_WRITE, flags = MAP_SHARED | MAP_ANONYMOUS;
  void* pool = mmap(0, bytes, access, flags | MAP_HUGETLB, -1, 0);
  if (pool == MAP_FAILED) pool = mmap(0, bytes, access, flags, -1, 0);
  return pool == MAP_FAILED;
}
