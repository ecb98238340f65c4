// what: healthy. For half of its run it builds an index. It frees that, and works on without keeping
//       anything.
// build: gcc -O2 -g {src} -o {out}
// expect: growth * 0..0
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { kPages = 1500, kPageBytes = 65536 };
void* volatile pages[kPages];

int main(void) {
  for (int i = 0; i < kPages; ++i, usleep(1000)) pages[i] = memset(malloc(kPageBytes), 1, kPageBytes);
  for (int i = 0; i < kPages; ++i) free(pages[i]);
  for (int i = 0; i < kPages; ++i, usleep(1000)) {
    pages[0] = memset(malloc(kPageBytes), 1, kPageBytes);
    free(pages[0]);
  }
}
