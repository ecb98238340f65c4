// many_workers N: forks N workers, which each fill their ring and then wait. Once all are quiet it creates
// the file "quiet", and it ends when that file has been removed.
#include <fcntl.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static void churn(void) {
  for (int i = 0; i < 100000; i++) {
    void* volatile block = malloc(64);
    free(block);
  }
}

int main(int argc, char** argv) {
  const int workers = argc > 1 ? atoi(argv[1]) : 1;
  int done[2], hold[2];
  char byte = 0;
  if (pipe(done) || pipe(hold)) return 1;
  for (int i = 0; i < workers; i++) {
    if (fork() != 0) continue;
    close(hold[1]);
    churn();
    if (write(done[1], &byte, 1) != 1 || read(hold[0], &byte, 1) != 0) _exit(1);
    churn();
    _exit(0);
  }
  for (int i = 0; i < workers; i++)
    if (read(done[0], &byte, 1) != 1) return 1;
  close(creat("quiet", 0600));
  while (access("quiet", F_OK) == 0) usleep(10000);
  close(hold[1]);
  while (wait(NULL) > 0) continue;
  return 0;
}
