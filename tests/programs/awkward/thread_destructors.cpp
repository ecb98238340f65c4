// what: Allocates and frees in thread_local destructors and in all four rounds of pthread key destructors.
// build: -O2 -g -pthread {src} -o {out}
// exit: 0
// expect: allocations site_body 20
// expect: leaked site_body 0
// expect: allocations site_tls_dtor 20
// expect: leaked site_tls_dtor 4000
// expect: allocations site_key_dtor 80
// expect: leaked site_key_dtor 2400
#include <pthread.h>
#include <cstdio>
#include <cstdlib>
#include <thread>

#define SITE extern "C" __attribute__((noinline, noipa))

static inline void* keep(void* p) {
  asm volatile("" : "+r"(p) : : "memory");
  return p;
}

SITE void* site_body() { return keep(malloc(1000)); }
SITE void* site_tls_dtor() { return keep(malloc(200)); }
SITE void* site_key_dtor() { return keep(malloc(30)); }

struct Local {
  ~Local() { site_tls_dtor(); }
};
static thread_local Local local;
static thread_local int rounds;
static pthread_key_t key;

static void destroy(void* block) {
  site_key_dtor();
  if (++rounds < 4)
    pthread_setspecific(key, block);
  else
    free(block);
}

int main() {
  pthread_key_create(&key, destroy);
  for (int i = 0; i < 20; i++)
    std::thread([] {
      keep(&local);
      pthread_setspecific(key, site_body());
    }).join();
  puts("ok");
}
