// Programs that are hard on the probe and the collector.
#include "scenario.h"

#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <sys/resource.h>

SITE void* site_small(void) { return keep(malloc(24)); }

static long rounds;

static void* churn(void* unused) {
  for (long i = 0; i < rounds; ++i) free(site_small());
  return unused;
}

static void threads(long count) {
  rounds = 4000;
  run_threads(count, churn);
}

/// Allocates until the file "stop" appears, then enough to fill any ring.
static void until_stopped(long unused) {
  close(creat("started", 0600));
  for (rounds = 1000; access("stop", F_OK) != 0; usleep(1000)) churn(NULL);
  rounds = 500000;
  churn((void*)unused);
}

static void* churn_for_ever(void* unused) {
  for (;;) free(site_small());
  return unused;
}

/// Each child counts its leaks where the parent can see them, and is killed at a random moment.
static void killed_children(long count) {
  volatile long* leaks = map_anonymous(sizeof *leaks, MAP_SHARED);
  unsigned seed = 1;
  for (long i = 0; i < count; ++i) {
    *leaks = 0;
    const pid_t child = fork();
    if (child == 0) {
      pthread_t other;
      if (i % 2) pthread_create(&other, NULL, churn_for_ever, NULL);
      for (;; ++*leaks) keep(malloc(1000));
    }
    usleep(rand_r(&seed) % 4000);
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    fprintf(stderr, "child %d %ld\n", child, *leaks);
  }
}

static void children(long count) {
  for (long i = 0; i < count; ++i) {
    if (fork() == 0) _exit(site_small() == NULL);
    if (i % 8 == 7) {
      while (wait(NULL) > 0) continue;
    }
  }
}

/// Overwrites the probe's ring at random, as a stray pointer would, header and all.
static void scribble(long seed) {
  FILE* maps = fopen("/proc/self/maps", "r");
  char line[512];
  while (fgets(line, sizeof line, maps) && !strstr(line, "memtally-ring")) continue;
  char* rest = NULL;
  uint64_t* ring = (uint64_t*)strtoul(line, &rest, 16);
  const size_t words = (uint64_t*)strtoul(rest + 1, NULL, 16) - ring;
  unsigned state = seed;
  rounds = 2000;
  for (int pass = 0; pass < 100; ++pass) {
    churn(NULL);
    // Odd seeds spare the header, so that recording goes on and the records are hit.
    const size_t first = seed % 2 ? 512 : 0;
    for (int i = 0; i < 20000; ++i) {
      ring[first + rand_r(&state) % (words - first)] = (uint64_t)rand_r(&state) << rand_r(&state) % 40;
    }
  }
}

/// A child is forked when no descriptor is left.
static void no_descriptors(long most) {
  const struct rlimit limit = {most, most};
  setrlimit(RLIMIT_NOFILE, &limit);
  while (dup(0) >= 0) continue;
  if (fork() == 0) _exit(site_small() == NULL);
  int status = 0;
  wait(&status);
  if (status != 0) abort();
}

SITE void* site_greedy(size_t bytes) { return keep(malloc(bytes)); }

/// Takes memory until it is refused or killed.
static void exhaust(long mebibytes) {
  for (void* block; (block = site_greedy(mebibytes * MIB)); usleep(5000)) touch(block, mebibytes * MIB);
}

static volatile sig_atomic_t received;
static void count_signal(int number) { received += number != 0; }

/// Ends by the signal, like most programs that catch it, once any second copy has had time to arrive.
static void count_signals(long number) {
  signal((int)number, count_signal);
  site_small();
  close(creat("started", 0600));
  while (!received) usleep(1000);
  for (int i = 0; i < 300; ++i) usleep(1000);
  dprintf(STDOUT_FILENO, "%d\n", received);
  signal((int)number, SIG_DFL);
  raise((int)number);
}

/// Prints each signal that it gets and its value, up to SIGRTMAX with the value 1.
static void print_signals(long unused) {
  (void)unused;
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, NULL);
  close(creat("started", 0600));
  for (siginfo_t info; sigwaitinfo(&all, &info) > 0;) {
    const int value = info.si_code == SI_QUEUE ? info.si_value.sival_int : 0;
    if (info.si_signo == SIGRTMAX && value == 1) return;
    dprintf(STDOUT_FILENO, "%d %d\n", info.si_signo, value);
  }
}

/// Each path through the recursion is a new stack.
SITE void branch(long depth) {
  free(site_small());
  if (depth == 0) return;
  branch(depth - 1);
  branch(depth - 1);
  keep(NULL);
}

int main(int argc, char** argv) {
  SCENARIO(threads);
  SCENARIO(until_stopped);
  SCENARIO(killed_children);
  SCENARIO(children);
  SCENARIO(scribble);
  SCENARIO(no_descriptors);
  SCENARIO(exhaust);
  SCENARIO(count_signals);
  SCENARIO(print_signals);
  SCENARIO(branch);
  return 2;
}
