// what: Locks all its memory, now and in future, under a limit of 6 MiB that it really keeps within.
// build: -O2 -g {src} -o {out}
// exit: 0
// expect: leaked main;site_locked 2000000
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

void* volatile kept;
__attribute__((noinline, noipa)) void site_locked(void) { kept = malloc(2000000); }

static long locked_kib(void) {
  FILE* status = fopen("/proc/self/status", "r");
  long kib = -1;
  for (char line[256]; fgets(line, sizeof line, status);) {
    if (strncmp(line, "VmLck:", 6) == 0) kib = strtol(line + 6, NULL, 10);
  }
  fclose(status);
  return kib;
}

int main(void) {
  struct rlimit limit = {6 << 20, 6 << 20};
  if (setrlimit(RLIMIT_MEMLOCK, &limit)) return 1;
  if (getuid() == 0 && setuid(65534)) return 2;  // The limit does not hold for root.
  if (mlockall(MCL_CURRENT | MCL_FUTURE)) return 3;
  const long before = locked_kib();
  site_locked();
  if (!kept || before < 1024 || locked_kib() < before + 1900) return 4;

  // What would fail without memtally must still fail.
  limit.rlim_cur = 1 << 20;
  if (munlockall() || setrlimit(RLIMIT_MEMLOCK, &limit) || mlockall(MCL_CURRENT) == 0) return 5;
  puts("ok");
}
