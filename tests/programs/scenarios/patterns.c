// Patterns of allocation over time, some of which are growth, and over sizes, for sampling.
#include "scenario.h"

enum { kRounds = 400 };

SITE void* site_suspect(void* old, size_t bytes) { return keep(realloc(old, bytes)); }
SITE void* site_scratch(void) { return keep(malloc(3 * MIB)); }

static void serve(void) {
  void* scratch = site_scratch();
  usleep(1500);
  free(scratch);
}

static void small_leak(long bytes) {
  for (int i = 0; i < kRounds; ++i) site_suspect(NULL, bytes), serve();
}

static void late_leak(long bytes) {
  for (int i = 0; i < kRounds; ++i) {
    if (i >= kRounds / 2) site_suspect(NULL, bytes);
    serve();
  }
}

static void doubling_vector(long bytes) {
  void* vector = NULL;
  for (int i = 1; i <= kRounds; ++i) {
    if ((i & (i - 1)) == 0) vector = site_suspect(vector, 2 * bytes * i);
    serve();
  }
  free(vector);
}

SITE void* site_remap(void* old, size_t old_bytes, size_t bytes) {
  return keep(mremap(old, old_bytes, bytes, MREMAP_MAYMOVE));
}

static void growing_mapping(long bytes) {
  void* mapping = map_anonymous(bytes, MAP_PRIVATE);
  for (int i = 1; i <= kRounds; ++i) mapping = site_remap(mapping, i * bytes, (i + 1) * bytes), serve();
}

static void start_up(long bytes) {
  for (int i = 0; i < kRounds; ++i) {
    if (i < kRounds / 4) site_suspect(NULL, bytes);
    serve();
  }
}

/// Random keys fill it ever more slowly.
static void cache(long bytes) {
  enum { kSlots = 60 };
  static void* slots[kSlots];
  unsigned seed = 1;
  for (int i = 0; i < kRounds; ++i) {
    void** slot = &slots[rand_r(&seed) % kSlots];
    if (!*slot) *slot = site_suspect(NULL, bytes);
    serve();
  }
}

static void batches(long bytes) {
  enum { kBatch = 50 };
  static void* batch[kBatch];
  for (int i = 0; i < kRounds; ++i) {
    for (int j = 0; i % kBatch == 0 && j < kBatch; ++j) free(batch[j]);
    batch[i % kBatch] = site_suspect(NULL, bytes);
    serve();
  }
}

SITE void* site_tiny(void) { return keep(malloc(8)); }
SITE void* site_medium(void) { return keep(malloc(3000)); }
SITE void* site_large(void) { return keep(malloc(MIB)); }
SITE void* site_mapping(void) { return keep(map_anonymous(4096, MAP_PRIVATE)); }

/// A strict period, with which a sampler that is not random would fall into step. Half of the medium blocks
/// leak.
static void* mix_sizes(void* unused) {
  for (int i = 0; i < 20000; ++i) {
    for (int j = 0; j < 100; ++j) free(site_tiny());
    void* medium = site_medium();
    if (i % 2) free(medium);
    if (i % 2000 == 0) site_large(), site_mapping();
  }
  return unused;
}

static void sizes(long threads) { run_threads(threads, mix_sizes); }

int main(int argc, char** argv) {
  SCENARIO(small_leak);
  SCENARIO(late_leak);
  SCENARIO(doubling_vector);
  SCENARIO(growing_mapping);
  SCENARIO(start_up);
  SCENARIO(cache);
  SCENARIO(batches);
  SCENARIO(sizes);
  return 2;
}
