// Programs whose resident memory is known.
#include "scenario.h"

#include <fcntl.h>
#include <stdbool.h>
#include <sys/prctl.h>

static pthread_barrier_t all_filled;

SITE void* site_block(size_t bytes) { return touch(malloc(bytes), bytes); }
SITE void* site_mapping(size_t bytes, int flags) { return touch(map_anonymous(bytes, flags), bytes); }

/// 32 MiB of small blocks, of which one in four stays.
static void* fill_arena(void* unused) {
  enum { kBlocks = 8192 };
  void** blocks = calloc(kBlocks, sizeof *blocks);
  for (int i = 0; i < kBlocks; ++i) blocks[i] = site_block(4080);
  pthread_barrier_wait(&all_filled);
  for (int i = 0; i < kBlocks; ++i) {
    if (i % 4 != 3) free(blocks[i]);
  }
  return unused;
}

/// The peak comes last, when the blocks have been freed.
static void arenas(long threads) {
  pthread_barrier_init(&all_filled, NULL, threads);
  run_threads(threads, fill_arena);
  site_mapping(16 * MIB, MAP_PRIVATE);
}

static void blocks(long mebibytes) {
  for (long i = 0; i < mebibytes * 1024; ++i) site_block(1024);
  site_block(mebibytes * MIB);
}

/// One byte in every 2 MiB makes a whole huge page resident. Prints what the kernel says it gave.
static void huge_pages(long mebibytes) {
  prctl(PR_SET_THP_DISABLE, 0, 0, 0, 0);
  char* area = aligned_alloc(2 * MIB, mebibytes * MIB);
  madvise(area, mebibytes * MIB, MADV_HUGEPAGE);
  for (size_t at = 0; at < mebibytes * MIB; at += 2 * MIB) touch(area + at, 1);
  FILE* file = fopen("/proc/self/smaps_rollup", "r");
  char line[256];
  while (fgets(line, sizeof line, file)) {
    if (strstr(line, "AnonHugePages")) fputs(line, stderr);
  }
}

static void shared(long mebibytes) {
  const size_t bytes = mebibytes * MIB;
  site_mapping(bytes, MAP_SHARED);
  const int file = memfd_create("segment", 0);
  if (ftruncate(file, (off_t)bytes) != 0) abort();
  touch(mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0), bytes);
}

/// One mapping of a file is read. A quarter of another is written, which does not change the file.
static void private_file(long mebibytes) {
  const size_t bytes = mebibytes * MIB;
  const int file = open("table.bin", O_RDWR | O_CREAT, 0600);
  if (ftruncate(file, (off_t)bytes) != 0) abort();
  touch(mmap(NULL, bytes, PROT_READ, MAP_PRIVATE | MAP_POPULATE, file, 0), 0);
  touch(mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE, file, 0), bytes / 4);
}

/// A quarter is written. Reading the rest makes nothing resident.
static void zero_device(long mebibytes) {
  const size_t bytes = mebibytes * MIB;
  volatile char* zeros = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE, open("/dev/zero", O_RDWR), 0);
  touch((char*)zeros, bytes / 4);
  for (size_t at = 0; at < bytes; at += 4096) (void)zeros[at];
}

/// The parent holds 64 MiB, and each worker adds 16 MiB of its own, all at the same time.
static void workers(long count) {
  site_block(64 * MIB);
  pthread_barrier_t* barrier = map_anonymous(sizeof *barrier, MAP_SHARED);
  pthread_barrierattr_t attributes;
  pthread_barrierattr_init(&attributes);
  pthread_barrierattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  pthread_barrier_init(barrier, &attributes, count);
  for (long i = 0; i < count; ++i) {
    if (fork() != 0) continue;
    site_block(16 * MIB);
    pthread_barrier_wait(barrier);
    usleep(300000);
    _exit(0);
  }
  while (wait(NULL) > 0) continue;
}

static void* use_stack(void* unused) {
  char area[4 * MIB];
  touch(area, sizeof area);
  if (pthread_barrier_wait(&all_filled) != 0) exit(puts("ok") < 0);
  pause();
  return unused;
}

static void stacks(long threads) {
  pthread_barrier_init(&all_filled, NULL, threads);
  run_threads(threads, use_stack);
}

/// The peak is over long before the end, and lasts no longer than it takes to reach.
static void spike(long mebibytes) {
  free(site_block(mebibytes * MIB));
  site_mapping(8 * MIB, MAP_PRIVATE);
  usleep(50000);
}

/// The peak is made of many blocks. They go as soon as it is reached, the newest first.
static void take_down(long mebibytes, size_t chunk_bytes, bool is_busy) {
  void** list = NULL;
  for (size_t i = 0; i < mebibytes * MIB / chunk_bytes; ++i) {
    void** block = site_block(chunk_bytes - 32);
    *block = list;
    list = block;
  }
  while (list) {
    void** block = list;
    list = *block;
    free(block);
    if (is_busy) free(site_block(chunk_bytes - 32));
  }
}

static void takedown(long mebibytes) { take_down(mebibytes, 1024, false); }
static void busy_takedown(long mebibytes) { take_down(mebibytes, 1024, true); }

/// glibc maps each of these blocks by itself.
static void mapped_takedown(long mebibytes) { take_down(mebibytes, 192 << 10, false); }

/// The blocks are freed, but the last one keeps glibc from giving them back. Then RSS creeps a little higher.
static void aftermath(long mebibytes) {
  void** blocks = calloc(mebibytes * 64, sizeof *blocks);
  for (long i = 0; i < mebibytes * 64; ++i) blocks[i] = site_block(MIB / 64);
  site_block(MIB / 64);
  free(site_block(8 * MIB));
  for (long i = 0; i < mebibytes * 64; ++i) free(blocks[i]);
  site_mapping(10 * MIB, MAP_PRIVATE);
}

/// Pages that were only read, or given back, are not resident.
static void hollow(long mebibytes) {
  const size_t bytes = mebibytes * MIB;
  madvise(site_mapping(8 * MIB, MAP_PRIVATE), 8 * MIB, MADV_DONTNEED);
  const volatile char* read_only = map_anonymous(bytes, MAP_PRIVATE);
  for (size_t at = 0; at < bytes; at += 4096) (void)read_only[at];
  site_block(32 * MIB);
}

static void reserved(long gibibytes) {
  const size_t bytes = gibibytes * 1024 * MIB;
  char* area = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  for (size_t at = 0; at < bytes; at += bytes / 32) {
    mprotect(area + at, MIB, PROT_READ | PROT_WRITE);
    touch(area + at, MIB);
    usleep(2000);
  }
}

/// Alternate protections keep the kernel from merging them.
static void mappings(long count) {
  for (long i = 0; i < count; ++i) {
    void* page = site_mapping(4096, MAP_PRIVATE);
    if (i % 2) mprotect(page, 4096, PROT_READ);
  }
}

static void large(long mebibytes) {
  for (long i = 0; i < mebibytes / 16; ++i) site_block(16 * MIB);
}

static void small_blocks(long count) {
  for (long i = 0; i < count; ++i) site_block(16);
}

int main(int argc, char** argv) {
  prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
  SCENARIO(arenas);
  SCENARIO(blocks);
  SCENARIO(huge_pages);
  SCENARIO(shared);
  SCENARIO(private_file);
  SCENARIO(zero_device);
  SCENARIO(workers);
  SCENARIO(stacks);
  SCENARIO(spike);
  SCENARIO(takedown);
  SCENARIO(busy_takedown);
  SCENARIO(mapped_takedown);
  SCENARIO(aftermath);
  SCENARIO(hollow);
  SCENARIO(reserved);
  SCENARIO(mappings);
  SCENARIO(large);
  SCENARIO(small_blocks);
  return 2;
}
