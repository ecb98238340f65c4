// what: Threads are parked in a signal handler, often within a hook, while another fills the ring again and again.
// build: -O2 -g -pthread {src} -o {out}
// exit: 0
// expect: allocations site_collect 4000000
// expect: leaked site_collect 0
// expect: leaked site_work 0
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define SITE __attribute__((noinline, noipa))

static inline void* keep(void* p) {
  __asm__ volatile("" : "+r"(p) : : "memory");
  return p;
}

enum { THREADS = 4 };
static sem_t parked, resume, back;
static atomic_int is_over;

static void park(int number) {
  (void)number;
  sem_post(&parked);
  while (sem_wait(&resume)) continue;
  sem_post(&back);
}

SITE void* site_work(void* unused) {
  sem_post(&back);
  while (!is_over) free(keep(malloc(64)));
  return unused;
}

SITE void site_collect(void) {
  for (int i = 0; i < 200000; i++) free(keep(malloc(32)));
}

int main(void) {
  sem_init(&parked, 0, 0), sem_init(&resume, 0, 0), sem_init(&back, 0, 0);
  signal(SIGUSR1, park);
  free(keep(malloc(32)));
  pthread_t threads[THREADS];
  for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, site_work, NULL);
  for (int round = 0; round < 20; round++) {
    for (int i = 0; i < THREADS; i++) sem_wait(&back);
    usleep(3000);
    for (int i = 0; i < THREADS; i++) pthread_kill(threads[i], SIGUSR1);
    for (int i = 0; i < THREADS; i++) sem_wait(&parked);
    site_collect();
    for (int i = 0; i < THREADS; i++) sem_post(&resume);
  }
  is_over = 1;
  for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
  puts("ok");
}
