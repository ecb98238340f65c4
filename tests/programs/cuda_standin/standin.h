// What the stand-ins for CUDA's runtime and for NVML agree on. They run in different processes, so the
// runtime keeps its figures in the file $STANDIN_STATE/PID.
#pragma once

#include <stdint.h>
#include <stdlib.h>

enum { kGpus = 2 };
static const uint64_t kMiB = 1 << 20;
/// What a process uses of a GPU beyond its blocks.
static const uint64_t kContextBytes = 300 << 20;

typedef struct {
  uint64_t used_bytes[kGpus];  ///< With the context. 0 for a GPU that it has not touched.
} Usage;

static inline uint64_t setting_bytes(const char* name, uint64_t usual_mib) {
  const char* text = getenv(name);
  return kMiB * (text ? strtoull(text, NULL, 10) : usual_mib);
}
static inline uint64_t capacity_bytes(void) { return setting_bytes("STANDIN_GPU_MIB", 8192); }
/// What some other process has of each GPU.
static inline uint64_t foreign_bytes(void) { return setting_bytes("STANDIN_FOREIGN_MIB", 0); }
