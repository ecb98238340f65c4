// A service that notices any disturbance. Each argument starts one kind of work, the last on the first
// thread, so that a test can choose what memtally finds to borrow. It prints "ready", and after SIGTERM "ok"
// and whether its calls of malloc still go to a hook.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define CHECK(condition)                                                          \
  if (!(condition)) {                                                             \
    fprintf(stderr, "line %d: %s (%s)\n", __LINE__, #condition, strerror(errno)); \
    _exit(1);                                                                     \
  }

void* volatile sink;
void (*release)(void*) = free;  // As libraries with a replaceable allocator have.

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void allocate(void) {
  static __thread unsigned char* blocks[64];
  static __thread unsigned seed;
  for (int i = 0; i < 64; ++i) {
    CHECK(!blocks[i] || blocks[i][7] == i);
    const size_t bytes = 8 + rand_r(&seed) % (i == 0 ? 300000 : 3000);
    if (i % 2) release(blocks[i]);
    blocks[i] = i % 2 ? malloc(bytes) : realloc(blocks[i], bytes);
    blocks[i][7] = i;
  }
  void* pages = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(pages != MAP_FAILED && munmap(pages, 8192) == 0);
}

__attribute__((noinline)) static void leak(void) {
  sink = memset(malloc(4096), 1, 4096);
  CHECK(usleep(2000) == 0);
}

static void load(void) {
  void* library = dlopen("libresolv.so.2", RTLD_NOW);
  CHECK(library && dlclose(library) == 0);
}

static void compute(void) {
  static __thread double first;
  volatile int* error = &errno;
  volatile double start = 1;
  double a = start, b = 2, c = 3;
  *error = 77;
  for (int i = 0; i < 1000000; ++i) a = a * 0.999999 + b, b = b * 0.99999 + c, c += i & 1 ? 1e-3 : -1e-4;
  if (first == 0) first = a;
  CHECK(a == first && *error == 77);
}

static void copy(void) {
  static char from[16 << 20], to[16 << 20];
  memset(sink = from, from[0] + 1, sizeof from);
  memcpy(sink = to, from, sizeof to);
  CHECK(to[12345678] == from[0]);
}

static void sleep_a_little(void) {
  const double start = now();
  CHECK(usleep(20000) == 0 && poll(NULL, 0, 20) == 0 && now() - start >= 0.04);
}

static void sleep_long(void) { CHECK(nanosleep(&(struct timespec){600}, NULL) == 0); }

static void wait_for_events(int timeout_ms) {
  const int events = epoll_create1(EPOLL_CLOEXEC);
  const double start = now();
  CHECK(epoll_wait(events, &(struct epoll_event){0}, 1, timeout_ms) == 0 &&
        now() - start >= timeout_ms / 1e3);
  close(events);
}
static void epoll_briefly(void) { wait_for_events(30); }
static void epoll_long(void) { wait_for_events(600000); }

static void receive(void) {
  int ends[2];
  CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0);
  setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, 30000}, sizeof(struct timeval));
  CHECK(recv(ends[0], &(char){0}, 1, 0) == -1 && errno == EAGAIN);
  close(ends[0]), close(ends[1]);
}

static void wait_on_condition(void) {
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
  const struct timespec end = {time(NULL) + 2};
  pthread_mutex_lock(&mutex);
  CHECK(pthread_cond_timedwait(&condition, &mutex, &end) == ETIMEDOUT);
  pthread_mutex_unlock(&mutex);
}

static void write_much(void) {
  static char bytes[1 << 20];
  static int ends[2];
  if (ends[1] == 0) {
    CHECK(pipe(ends) == 0);
    if (fork() == 0) {
      close(ends[1]);
      while (read(ends[0], bytes, 32 << 10) > 0) usleep(1000);
      _exit(0);
    }
  }
  CHECK(write(ends[1], bytes, sizeof bytes) == sizeof bytes);
}

static void fork_child(void) {
  const pid_t child = fork();
  if (child == 0) allocate(), _exit(0);
  int status = 0;
  CHECK(waitpid(child, &status, 0) == child && !WIFSIGNALED(status));
  CHECK(status == 0 && usleep(20000) == 0);
}

static void* allocate_once(void* unused) {
  free(sink = malloc(100));
  return unused;
}
static void start_thread(void) {
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, allocate_once, NULL) == 0 && pthread_join(thread, NULL) == 0);
  CHECK(usleep(1000) == 0);
}

/// It never leaves a callback of libc's, so it is never safe.
static int compare_for_ever(const void* a, const void* b) {
  for (;;) compute();
  return a < b;
}
static void stay_in_callback(void) { qsort((int[2]){0}, 2, sizeof(int), compare_for_ever); }

static const struct {
  const char* name;
  void (*work)(void);
} kinds[] = {{"allocate", allocate},
             {"leak", leak},
             {"load", load},
             {"compute", compute},
             {"sleep", sleep_a_little},
             {"sleep_long", sleep_long},
             {"epoll", epoll_briefly},
             {"epoll_long", epoll_long},
             {"receive", receive},
             {"condition", wait_on_condition},
             {"write", write_much},
             {"fork", fork_child},
             {"thread", start_thread},
             {"callback", stay_in_callback},
             {"copy", copy}};

static void* repeat(void* name) {
  for (size_t i = 0; i < sizeof kinds / sizeof *kinds; ++i) {
    while (strcmp(kinds[i].name, name) == 0) kinds[i].work();
  }
  CHECK(!"a known kind of work");
}

static void* volatile first_malloc;

static void finish(int signal) {
  const char* text = (void*)malloc == first_malloc && release == free ? "ok unhooked\n" : "ok hooked\n";
  _exit(write(STDOUT_FILENO, text, strlen(text)) < 0 ? signal : 0);
}

int main(int argc, char** argv) {
  first_malloc = (void*)malloc;
  signal(SIGTERM, finish);
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  pthread_t thread;
  for (int i = 1; i < argc - 1; ++i) pthread_create(&thread, NULL, repeat, argv[i]);
  puts("ready");
  fflush(stdout);
  repeat(argv[argc - 1]);
}
