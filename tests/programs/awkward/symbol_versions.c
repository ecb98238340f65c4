// what: Calls the current and the oldest version of realpath and posix_spawn, which behave differently.
// build: -O2 -g {src} -o {out}
// exit: 0
// expect: leaked main;site_path 2
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

// Before glibc 2.33, the result is a block of PATH_MAX bytes.
__attribute__((noinline, noipa)) int site_path(void) {
  char* const path = realpath("/", NULL);
  return path && realloc(path, 2) != NULL;
}

/// The status of a script that has no #! line, or -1 if it could not be started.
static int run_script(__typeof__(posix_spawn)* spawn) {
  char* const arguments[] = {"./script", NULL};
  pid_t child = 0;
  int status = 0;
  if (spawn(&child, "./script", NULL, NULL, arguments, arguments + 1) != 0) return -1;
  waitpid(child, &status, 0);
  return WEXITSTATUS(status);
}

#ifdef __x86_64__
__typeof__(realpath) oldest_realpath;
__typeof__(posix_spawn) oldest_posix_spawn;
__asm__(".symver oldest_realpath, realpath@GLIBC_2.2.5");
__asm__(".symver oldest_posix_spawn, posix_spawn@GLIBC_2.2.5");
#endif

int main(void) {
  const int script = creat("script", 0700);
  if (write(script, "exit 7\n", 7) != 7 || close(script) != 0) return 1;
  if (!site_path() || run_script(posix_spawn) != -1) return 2;
#ifdef __x86_64__
  if (oldest_realpath("/", NULL) || errno != EINVAL || run_script(oldest_posix_spawn) != 7) return 3;
#endif
  puts("ok");
}
