// what: As a garbage collector does, it parks an allocating thread in a signal handler, and maps and unmaps meanwhile.
// build: -O2 -g -pthread {src} -o {out}
// exit: 0
// expect: allocations site_scratch 60
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static sem_t parked, resume, back;
void* volatile kept;

static void park(int signal) {
  sem_post(&parked);
  while (sem_wait(&resume)) {
  }
  sem_post(&back);
}

static void* work(void* unused) {
  for (;;) free(kept = malloc(64));
}

__attribute__((noinline, noipa)) void site_scratch(void) {
  char* volatile scratch = mmap(NULL, 8 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memset(scratch, 1, 8 << 20);
  munmap(scratch, 8 << 20);
  scratch = NULL;
}

int main(void) {
  sem_init(&parked, 0, 0), sem_init(&resume, 0, 0), sem_init(&back, 0, 0);
  signal(SIGUSR1, park);
  pthread_t thread;
  pthread_create(&thread, NULL, work, NULL);
  for (int round = 0; round < 60; round++) {
    usleep(5000);
    pthread_kill(thread, SIGUSR1);
    sem_wait(&parked);
    site_scratch();
    sem_post(&resume);
    sem_wait(&back);
  }
  puts("ok");
}
