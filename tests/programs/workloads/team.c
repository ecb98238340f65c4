// team ranks|titles|names: a launcher and three workers, of which the second leaks 1 MiB a step.
// They are told apart by RANK, by a title written over their command line, or by their comm. The third is the
// largest, but does not grow. They run until the file "stop" appears.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

void* volatile kept;

__attribute__((noinline)) static void site_leak(void) { kept = malloc(1 << 20); }

static int work(int number, int is_large) {
  if (is_large) kept = malloc(200 << 20);
  for (int step = 0; access("stop", F_OK) != 0; ++step) {
    if (number == 1) site_leak();
    for (const clock_t end = clock() + CLOCKS_PER_SEC / 2000; clock() < end;) continue;
    usleep(20000);
  }
  return 0;
}

int main(int argc, char** argv) {
  if (argc > 2) return work(atoi(getenv("RANK")), 0);
  for (int number = 0; number < 3; ++number) {
    if (fork() != 0) continue;
    char text[32];
    if (strcmp(argv[1], "ranks") == 0) {
      snprintf(text, sizeof text, "%d", number);
      setenv("RANK", text, 1);
      execl(argv[0], argv[0], "ranks", "worker", NULL);
    }
    snprintf(text, sizeof text, "w%d token=abc", number);
    if (strcmp(argv[1], "titles") == 0) {
      strncpy(argv[0], text, strlen(argv[0]));
    } else {
      prctl(PR_SET_NAME, text);
    }
    return work(number, number == 2);
  }
  while (wait(NULL) > 0) continue;
}
