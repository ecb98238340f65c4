// what: it keeps a memfd open for each frame, and leaves a System V segment behind for each message.
//       Neither is mapped.
// build: gcc -O2 -g {src} -o {out}
// expect: growth share_frame 80..102
// expect: growth post_message 35..52
#define _GNU_SOURCE
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <unistd.h>

enum { kCount = 100, kMessageBytes = 1 << 19 };
static char frame[1 << 20];

__attribute__((noinline)) static int share_frame(void) {
  return write(memfd_create("frame", 0), frame, sizeof frame) < 0;
}

__attribute__((noinline)) static int post_message(void) {
  const int id = shmget(IPC_PRIVATE, kMessageBytes, 0600);
  shmdt(memset(shmat(id, 0, 0), 1, kMessageBytes));
  return id;
}

int main(void) {
  int messages[kCount];
  for (int i = 0; i < kCount; ++i, usleep(20000)) {
    if (share_frame()) return 1;
    messages[i] = post_message();
  }
  for (int i = 0; i < kCount; ++i) shmctl(messages[i], IPC_RMID, 0);
}
