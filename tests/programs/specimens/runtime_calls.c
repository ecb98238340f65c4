// runtime_calls KIND COUNT: calls the C runtime COUNT times. "tidy" releases all that it can. Each other kind
// leaves something more behind at each call.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <grp.h>
#include <iconv.h>
#include <libintl.h>
#include <locale.h>
#include <netdb.h>
#include <pthread.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static void* idle(void* nothing) { return nothing; }

static pthread_t start_thread(void) {
  pthread_attr_t small;
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, 256 << 10);
  pthread_t thread;
  if (pthread_create(&thread, &small, idle, NULL) != 0) abort();
  return thread;
}

static struct addrinfo* look_up(void) {
  struct addrinfo* found;
  if (getaddrinfo("localhost", "80", NULL, &found) != 0) abort();
  return found;
}

// The loader takes each copy of ./plugin.so for a new library, as it does the output of a JIT compiler.
static void load_copy(int number) {
  char path[64];
  snprintf(path, sizeof path, "./plugin-%d.so", number);
  static char bytes[1 << 16];
  FILE* original = fopen("plugin.so", "rb");
  FILE* copy = fopen(path, "wb");
  fwrite(bytes, 1, fread(bytes, 1, sizeof bytes, original), copy);
  fclose(original);
  fclose(copy);
  if (!dlopen(path, RTLD_NOW)) abort();
}

static void tidy(void) {
  setlocale(LC_ALL, "C.UTF-8");
  iconv_close(iconv_open("UTF-8", "UCS-4"));
  freelocale(newlocale(LC_ALL_MASK, "C.UTF-8", NULL));
  FILE* file = fopen("/dev/null", "r");
  fgetc(file);
  fclose(file);
  freeaddrinfo(look_up());
  dlopen("libm.so.6", RTLD_NOW);
  setenv("SAME", gettext("value"), 1);
  pthread_join(start_thread(), NULL);
  getpwuid(0);
  getgrgid(0);
  localtime(&(time_t){0});
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const char* kind = argv[1];
  for (int call = 0; call < atoi(argv[2]); ++call) {
    char value[32];
    snprintf(value, sizeof value, "%d", call);
    if (!strcmp(kind, "tidy")) tidy();
    if (!strcmp(kind, "iconv_open")) iconv_open("UTF-16LE", "UTF-8");
    if (!strcmp(kind, "newlocale")) newlocale(LC_ALL_MASK, "C.UTF-8", NULL);
    if (!strcmp(kind, "fopen")) fgetc(fopen("/dev/null", "r"));
    if (!strcmp(kind, "getaddrinfo")) look_up();
    if (!strcmp(kind, "dlopen")) load_copy(call);
    if (!strcmp(kind, "setenv")) setenv("STEP", value, 1);
    if (!strcmp(kind, "pthread_create")) start_thread();
  }
  puts("ok");
}
