// The habits that findings are about. Usage: habits HABIT [mended]
// With "mended", the program does the same work as the finding's remedy advises.
#define _GNU_SOURCE
#include <fcntl.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#define SITE __attribute__((noinline, noipa))

enum { KIB = 1 << 10, MIB = 1 << 20, RW = PROT_READ | PROT_WRITE, ANON = MAP_PRIVATE | MAP_ANONYMOUS };

static int mended;

static void* touch(void* block, size_t bytes) {
  if (block == NULL) exit(3);
  memset(block, 1, bytes);
  __asm__ volatile("" : "+r"(block) : : "memory");
  return block;
}

// Small blocks that stay keep the allocator from shrinking its heap when the large ones go.
SITE void scatter(void) {
  static void* large[640];
  for (int i = 0; i < 640; i++) {
    large[i] = touch(malloc(100 * KIB), 100 * KIB);
    touch(malloc(2000), 2000);
  }
  for (int i = 0; i < 640; i++) free(large[i]);
  if (mended) malloc_trim(0);
  touch(mmap(NULL, 64 * MIB, RW, ANON, -1, 0), 64 * MIB);
}

SITE void chain(void) {
  const size_t items = 2 * MIB, items_in_block = mended ? 4096 : 1;
  for (size_t i = 0; i < items; i += items_in_block) touch(malloc(8 * items_in_block), 8 * items_in_block);
  // Building it is then too small a part of the run to be growth.
  sleep(1);
}

SITE void scan(void) {
  const int file = open("table.bin", O_RDWR | O_CREAT, 0600);
  if (ftruncate(file, 64 * MIB) != 0) exit(1);
  char* table = mmap(NULL, 64 * MIB, PROT_READ, MAP_PRIVATE, file, 0);
  for (size_t part = 0; part < 64 * MIB; part += 4 * MIB) {
    for (size_t i = 0; i < 4 * MIB; i += 4 * KIB) (void)((volatile char*)table)[part + i];
    if (mended) madvise(table + part, 4 * MIB, MADV_DONTNEED);
  }
}

// The C library's own name for mmap, which no preloaded library takes over.
void* __mmap(void*, size_t, int, int, int, off_t);

SITE void bypass(void) { touch((mended ? mmap : __mmap)(NULL, 48 * MIB, RW, ANON, -1, 0), 48 * MIB); }

SITE void hoard(void) {
  static void* kept[200];
  for (int i = 0; i < 200; i++) {
    kept[i] = touch(malloc(64 * KIB), 64 * KIB);
    usleep(3000);
    if (mended) free(kept[i]);
  }
  for (int i = 0; i < 200 && !mended; i++) free(kept[i]);
}

SITE void churn(void) {
  void* reused = malloc(64);
  for (int i = 0; i < 200000; i++) {
    void* scratch = touch(mended ? reused : malloc(64), 64);
    if (!mended) free(scratch);
  }
  free(reused);
}

static void allow(rlim_t bytes) { setrlimit(RLIMIT_DATA, &(struct rlimit){bytes, bytes}); }

SITE void gulp(void) {
  allow(256 * MIB);
  const size_t piece = mended ? 16 * MIB : 1024 * MIB;
  for (size_t done = 0; done < 1024 * MIB; done += piece) free(touch(malloc(piece), KIB));
}

SITE void crowd(void) {
  allow(256 * MIB);
  for (int i = 0; i < 32; i++) {
    void* batch = touch(malloc(16 * MIB), KIB);
    if (mended) free(batch);
  }
}

int main(int argc, char** argv) {
  static const struct {
    const char* name;
    void (*run)(void);
  } habits[] = {{"scatter", scatter}, {"scan", scan}, {"bypass", bypass}, {"hoard", hoard},
                {"churn", churn},     {"gulp", gulp}, {"crowd", crowd},   {"chain", chain}};
  prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
  mended = argc > 2;
  for (size_t i = 0; i < sizeof habits / sizeof *habits; i++) {
    if (strcmp(argv[1], habits[i].name) == 0) habits[i].run();
  }
}
