// Stands in for NVML. Like the real one, it numbers the GPUs in another order than CUDA does.
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "standin.h"

typedef struct {
  uint32_t pid;
  uint64_t used_bytes;
  uint32_t instances[2];
} GpuProcess;

enum { kInsufficientSize = 7, kIdleProcesses = 20 };

static int ordinal_of(const void* handle) { return (int)(uintptr_t)handle - 1; }

int nvmlDeviceGetCount_v2(unsigned* count) {
  *count = kGpus;
  return 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, uintptr_t* handle) {
  *handle = kGpus - index;
  return 0;
}

int nvmlDeviceGetUUID(const void* handle, char* text, unsigned room) {
  int length = snprintf(text, room, "GPU");
  for (int index = 0; index < 16; ++index) {
    const int begins_group = index == 0 || (index >= 4 && index <= 10 && index % 2 == 0);
    length += snprintf(text + length, room - length, "%s%02x", begins_group ? "-" : "",
                       (0x11 * index + ordinal_of(handle)) & 0xff);
  }
  return 0;
}

int nvmlDeviceGetMemoryInfo(const void* handle, uint64_t memory[3]) {
  (void)handle;
  memory[0] = capacity_bytes();
  memory[1] = memory[2] = 0;
  return 0;
}

int nvmlDeviceGetComputeRunningProcesses_v3(const void* handle, unsigned* count, GpuProcess* processes) {
  const unsigned room = *count;
  // Some have no figure, and they are more than a caller is likely to have room for at first.
  for (*count = 0; *count < kIdleProcesses; ++*count) {
    if (*count < room)
      processes[*count] = (GpuProcess){5000000 + *count, *count ? UINT64_MAX : foreign_bytes(), {0}};
  }
  const char* state = getenv("STANDIN_STATE");
  DIR* folder = state ? opendir(state) : NULL;
  for (const struct dirent* entry; folder && (entry = readdir(folder));) {
    Usage usage = {{0}};
    const int file = openat(dirfd(folder), entry->d_name, O_RDONLY);
    const uint64_t used = read(file, &usage, sizeof usage) > 0 ? usage.used_bytes[ordinal_of(handle)] : 0;
    close(file);
    if (used && (*count)++ < room)
      processes[*count - 1] = (GpuProcess){strtoul(entry->d_name, NULL, 10), used, {0}};
  }
  if (folder) closedir(folder);
  // A test waits for some of these, to know that it has been sampled.
  const int log = state && *count <= room ? open("nvml-samples", O_WRONLY | O_CREAT | O_APPEND, 0600) : -1;
  if (log >= 0 && write(log, ".", 1) >= 0) close(log);
  return *count <= room ? 0 : kInsufficientSize;
}
