// what: healthy. It reserves System V segments and never touches them, so they take no memory.
// build: gcc -O2 -g {src} -o {out}
// expect: growth * 0..0
#include <sys/shm.h>
#include <unistd.h>

int main(void) {
  enum { kCount = 40 };
  int segments[kCount];
  for (int i = 0; i < kCount; ++i, usleep(40000)) {
    segments[i] = shmget(IPC_PRIVATE, 64 << 20, 0600);
    for (volatile int work = 0; work < 1000000; ++work) continue;
  }
  for (int i = 0; i < kCount; ++i) shmctl(segments[i], IPC_RMID, 0);
}
