// Jobs of several processes, whose memory together is known.
#include "scenario.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

enum { kWorkers = 4, kHoldMicroseconds = 100000 };

static size_t bytes;
static char* area;
static pthread_barrier_t* all_workers;

static void hold_together(void) {
  pthread_barrier_wait(all_workers);
  usleep(kHoldMicroseconds);
}

static void run_workers(void (*work)(void)) {
  pthread_barrierattr_t attributes;
  pthread_barrierattr_init(&attributes);
  pthread_barrierattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  all_workers = map_anonymous(sizeof *all_workers, MAP_SHARED);
  pthread_barrier_init(all_workers, &attributes, kWorkers);
  for (int i = 0; i < kWorkers; ++i) {
    if (fork() != 0) continue;
    hold_together();
    work();
    _exit(0);
  }
  while (wait(NULL) > 0) continue;
}

static void fill_area(long mebibytes, int flags) {
  bytes = mebibytes * MIB;
  area = touch(map_anonymous(bytes, flags), bytes);
}

static void spike_three_times(void) {
  for (int i = 0; i < 3; ++i) {
    void* block = touch(map_anonymous(bytes / 2, MAP_PRIVATE), bytes / 2);
    hold_together();
    munmap(block, bytes / 2);
    hold_together();
  }
}

/// Three times the size: the parent has it, and each worker has half of it for a moment.
static void spikes(long mebibytes) {
  fill_area(mebibytes, MAP_PRIVATE);
  run_workers(spike_three_times);
}

static void write_half(void) {
  touch(area, bytes / 2);
  hold_together();
}

/// Three times the size, though no process's RSS moves: the workers write to their parent's pages.
static void copies(long mebibytes) {
  fill_area(mebibytes, MAP_PRIVATE);
  run_workers(write_half);
}

/// Half as much again as the size, of which the parent has one whole: the workers all map the same half.
static void shares(long mebibytes) {
  fill_area(mebibytes, MAP_PRIVATE);
  area = map_anonymous(bytes, MAP_SHARED);
  run_workers(write_half);
}

static void churn_pages(void) {
  for (int i = 0; i < 400; ++i) munmap(touch(map_anonymous(MIB / 2, MAP_PRIVATE), MIB / 2), MIB / 2);
}

/// Hardly more than the size, with as many page faults as if the workers had copied it all.
static void churns(long mebibytes) {
  fill_area(mebibytes, MAP_PRIVATE);
  run_workers(churn_pages);
}

/// Holds the size until the file "stop" appears.
static void hold(long mebibytes) {
  fill_area(mebibytes, MAP_PRIVATE);
  fclose(fopen("started", "w"));
  for (int i = 0; i < 6000 && access("stop", F_OK) != 0; ++i) usleep(10000);
}

static int exec_late(void* unused) {
  (void)unused;
  usleep(3 * kHoldMicroseconds);
  char* words[] = {"sleep", "0.2", NULL};
  return (int)syscall(SYS_execve, "/bin/sleep", words, NULL);
}

/// A child shares the size with its parent for a long while, as after a vfork, and then runs a small program.
static void slow_vfork(long mebibytes) {
  fill_area(mebibytes, MAP_PRIVATE);
  char* stack = map_anonymous(MIB, MAP_PRIVATE);
  waitpid(clone(exec_late, stack + MIB, CLONE_VM | CLONE_VFORK | SIGCHLD, NULL), NULL, 0);
}

/// Replaces itself with `hold` without the help of libc, and with no environment.
static void raw_exec(long unused) {
  (void)unused;
  usleep(kHoldMicroseconds);
  char* words[] = {"sh", "-c", "exec \"$0\" hold 64", program_invocation_name, NULL};
  syscall(SYS_execve, "/bin/sh", words, NULL);
}

/// Runs a command under a seccomp filter that allows everything.
static int filtered(char** command) {
  struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
  const struct sock_fprog filter = {1, &allow};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0)
    execv(command[0], command);
  return 2;
}

int main(int argc, char** argv) {
  if (strcmp(argv[1], "filtered") == 0) return filtered(argv + 2);
  SCENARIO(spikes);
  SCENARIO(copies);
  SCENARIO(shares);
  SCENARIO(churns);
  SCENARIO(hold);
  SCENARIO(slow_vfork);
  SCENARIO(raw_exec);
  return 2;
}
