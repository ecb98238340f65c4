// Keeps a thread in each kind of system call that being stopped could disturb, until its input ends. It
// aborts if a call fails, returns early or transfers the wrong bytes, or if a signal is lost.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#define CHECK(condition) \
  ((condition) ? (void)0 \
               : (fprintf(stderr, "line %d: %s (%s)\n", __LINE__, #condition, strerror(errno)), abort()))

enum { kBytes = 1 << 20 };
static unsigned char pattern[kBytes];
static int pipe_ends[2], stream_ends[2];
static atomic_long signals_sent, signals_received;
static atomic_bool is_ending;
static pthread_t counter;

static double seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec + now.tv_nsec * 1e-9;
}

static void* wait_for_events(void* timeout_ms) {
  const int events = epoll_create1(0);
  for (struct epoll_event event;;) {
    const double start = seconds();
    CHECK(epoll_wait(events, &event, 1, (int)(long)timeout_ms) == 0 &&
          seconds() - start >= (long)timeout_ms * 1e-3);
  }
}

static void* wait_for_signal(void* unused) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGUSR1);
  CHECK(sigwaitinfo(&set, NULL) == SIGUSR1);
  return unused;
}

static void* time_out(void* unused) {
  int ends[2];
  const struct timeval timeout = {0, 5000};
  CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
  CHECK(setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) == 0);
  for (char byte;;)
    CHECK(recv(ends[0], &byte, 1, 0) == -1 && errno == EAGAIN && poll(NULL, 0, 2) == 0 && usleep(2000) == 0);
  return unused;
}

static void* send_patterns(void* is_socket) {
  struct iovec parts[] = {{pattern, 300001}, {pattern + 300001, 0}, {pattern + 300001, kBytes - 300001}};
  const struct msghdr message = {.msg_iov = parts, .msg_iovlen = 3};
  while (is_socket)
    CHECK(send(stream_ends[1], pattern, kBytes, 0) == kBytes &&
          sendmsg(stream_ends[1], &message, 0) == kBytes);
  for (;;) CHECK(write(pipe_ends[1], pattern, kBytes) == kBytes && writev(pipe_ends[1], parts, 3) == kBytes);
}

static void* receive_patterns(void* is_socket) {
  for (unsigned char* received = malloc(kBytes);; usleep(3000)) {
    if (is_socket) CHECK(recv(stream_ends[0], received, kBytes, MSG_WAITALL) == kBytes);
    for (long have = 0, more = 0; !is_socket && have < kBytes; have += more)
      CHECK((more = read(pipe_ends[0], received + have, kBytes - have)) > 0);
    CHECK(memcmp(received, pattern, kBytes) == 0);
  }
}

static void* read_devices(void* unused) {
  const int device = open("/dev/urandom", O_RDONLY);
  for (char* room = malloc(kBytes);; usleep(5000))
    CHECK(getrandom(room, kBytes, 0) == kBytes && read(device, room, kBytes) == kBytes);
  return unused;
}

static void count_signal(int number) { signals_received += number != 0; }

static void* take_signals(void* unused) {
  for (;;) pause();
  return unused;
}

// SIGWINCH is ignored, and so interrupts nothing, unless its process is being traced.
static void* send_signals(void* unused) {
  for (; !is_ending; usleep(200))
    signals_sent += pthread_kill(counter, SIGRTMIN) == 0 && kill(getpid(), SIGWINCH) == 0;
  return unused;
}

static void* do_nothing(void* unused) { return unused; }

// Only this function ever has these pointers, so a look that calls them lost has seen a change half made.
static void* move_blocks(void* unused) {
  void** blocks = NULL;
  for (size_t count = 1;; count = count % 3000 + 1) {
    blocks = realloc(blocks, count * sizeof *blocks);
    blocks[count - 1] = calloc(1, 1000);
    for (size_t i = 0; count == 3000 && i < count; ++i) free(blocks[i]);
    pthread_t thread;
    if (count % 100 == 0)
      CHECK(pthread_create(&thread, NULL, do_nothing, NULL) == 0 && pthread_join(thread, NULL) == 0 &&
            usleep(500) == 0);
  }
  return unused;
}

static pthread_t start(void* (*function)(void*), long argument) {
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, function, (void*)argument) == 0);
  return thread;
}

// An argument adds a thread that waits for events with that timeout, in milliseconds.
int main(int argc, char** argv) {
  for (size_t i = 0; i < kBytes; ++i) pattern[i] = i % 251;
  CHECK(pipe(pipe_ends) == 0 && socketpair(AF_UNIX, SOCK_STREAM, 0, stream_ends) == 0);
  signal(SIGRTMIN, count_signal);
  counter = start(take_signals, 0);
  const pthread_t sender = start(send_signals, 0);
  start(wait_for_events, -1);
  start(wait_for_events, 10);
  if (argc > 1) start(wait_for_events, atol(argv[1]));
  start(wait_for_signal, 0);
  start(time_out, 0);
  start(read_devices, 0);
  start(move_blocks, 0);
  for (long is_socket = 0; is_socket < 2; ++is_socket) {
    start(send_patterns, is_socket);
    start(receive_patterns, is_socket);
  }
  usleep(100000);
  printf("%d\n", getpid());
  fflush(stdout);
  while (getchar() != EOF) continue;
  is_ending = 1;
  pthread_join(sender, NULL);
  for (int i = 0; i < 2000 && signals_received < signals_sent; ++i) usleep(5000);
  CHECK(signals_received == signals_sent);
  puts("ok");
}
