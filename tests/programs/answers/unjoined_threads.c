// what: nobody joins the 3,000 threads, so each leaves its stack behind: about 60 MiB resident.
// build: gcc -O2 -g -pthread {src} -o {out}
// expect: growth start_job 35..90
// says: join
// mend: job, 0)) => job, 0) || pthread_detach(thread))
// falls: peak_rss
#include <pthread.h>
#include <unistd.h>

static void* job(void* unused) {
  volatile char scratch[12000];
  for (unsigned i = 0; i < sizeof scratch; i += 512) scratch[i] = 1;
  return unused;
}

__attribute__((noinline)) static void start_job(void) {
  pthread_t thread;
  if (pthread_create(&thread, 0, job, 0)) _exit(1);
}

int main(void) {
  for (int i = 0; i < 3000; ++i, usleep(1000)) start_job();
}
