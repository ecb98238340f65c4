// Stands in for CUDA's runtime and driver, as far as PyTorch's allocators need them. Kernels do nothing, so
// values are meaningless and only sizes are real. make.py gives every other function a body that succeeds.
//
// It needs none of NVIDIA's headers. CUDA_MAJOR says which release to resemble.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <search.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "standin.h"

enum { kOutOfMemory = 2, kNotReady = 600, kPinned = -1, kAlignment = 2 << 20 };

typedef struct {
  char* address;
  size_t bytes;
  int gpu;
} Range;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void* ranges;
static Usage usage;
static uint64_t pool_bytes[kGpus], pool_peak_bytes[kGpus];
static uintptr_t handles = 0x1000;
static _Thread_local int current_gpu, last_error;
static int is_busy;
static void* capturing_stream;
static uint64_t capture_id;
/// A test may set this, to pass blocks on to the double of CUPTI. A free has no bytes.
void (*standin_observer)(int gpu, void* address, size_t bytes);

static int fail(int error) { return last_error = error; }
static int new_handle(uintptr_t* handle) {
  return !(*handle = __atomic_add_fetch(&handles, 64, __ATOMIC_RELAXED));
}
static int answer(int* place, int value) {
  *place = value;
  return 0;
}

// Memory

/// The system calls are direct, so that a profiler does not take a device's memory for the host's.
static char* map_aligned(size_t bytes) {
  char* area = (char*)syscall(SYS_mmap, NULL, bytes + kAlignment, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0L);
  return area + (kAlignment - (uintptr_t)area % kAlignment) % kAlignment;
}

static uint64_t free_bytes(int gpu) {
  if (usage.used_bytes[gpu] == 0) usage.used_bytes[gpu] = kContextBytes;
  return capacity_bytes() - foreign_bytes() - usage.used_bytes[gpu];
}

static int charge(int gpu, int64_t bytes) {
  if (gpu == kPinned) return 0;
  if (bytes > (int64_t)free_bytes(gpu)) return kOutOfMemory;
  usage.used_bytes[gpu] += bytes;
  if (!getenv("STANDIN_STATE")) return 0;
  char path[4096];
  snprintf(path, sizeof path, "%s/%d", getenv("STANDIN_STATE"), getpid());
  const int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
  if (write(file, &usage, sizeof usage) != sizeof usage) abort();
  return close(file);
}

static int compare_ranges(const void* first, const void* second) {
  const Range *a = first, *b = second;
  return a->address + a->bytes <= b->address ? -1 : b->address + b->bytes <= a->address;
}

static int take(void** address, size_t bytes, int gpu) {
  *address = NULL;
  if (bytes == 0) return 0;
  pthread_mutex_lock(&lock);
  const int error = charge(gpu, (int64_t)bytes);
  if (!error) {
    Range* range = malloc(sizeof *range);
    *range = (Range){*address = map_aligned(bytes), bytes, gpu};
    tsearch(range, &ranges, compare_ranges);
    if (standin_observer && gpu != kPinned) standin_observer(gpu, *address, bytes);
  }
  pthread_mutex_unlock(&lock);
  return error ? fail(error) : 0;
}

/// The block that has that address, or one without bytes.
static Range look_up(void* address, int gives_back) {
  Range found = {address, 1, 0};
  pthread_mutex_lock(&lock);
  Range** entry = tfind(&found, &ranges, compare_ranges);
  Range* range = entry ? *entry : NULL;
  found = range ? *range : (Range){0};
  if (range && gives_back) {
    if (standin_observer && found.gpu != kPinned) standin_observer(found.gpu, found.address, 0);
    tdelete(range, &ranges, compare_ranges);
    free(range);
    charge(found.gpu, -(int64_t)found.bytes);
    syscall(SYS_munmap, found.address, found.bytes);
  }
  pthread_mutex_unlock(&lock);
  return found;
}

int cudaMalloc(void** address, size_t bytes) { return take(address, bytes, current_gpu); }
int cudaHostAlloc(void** address, size_t bytes) { return take(address, bytes, kPinned); }
int cudaFree(void* address) { return look_up(address, 1), 0; }
int cudaFreeHost(void* address) { return look_up(address, 1), 0; }

int cudaMallocAsync(void** address, size_t bytes) {
  const int error = take(address, bytes, current_gpu);
  if (!error && (pool_bytes[current_gpu] += bytes) > pool_peak_bytes[current_gpu])
    pool_peak_bytes[current_gpu] = pool_bytes[current_gpu];
  return error;
}

int cudaFreeAsync(void* address) {
  const Range range = look_up(address, 1);
  pool_bytes[range.gpu] -= range.bytes;
  return 0;
}

int cudaDeviceGetDefaultMemPool(uintptr_t* pool, int gpu) { return !(*pool = 1 + gpu); }

int cudaMemPoolGetAttribute(uintptr_t pool, int attribute, uint64_t* value) {
  enum { kReservedHigh = 6, kUsedHigh = 8 };
  *value = (attribute == kReservedHigh || attribute == kUsedHigh ? pool_peak_bytes : pool_bytes)[pool - 1];
  return 0;
}

int cudaMemGetInfo(size_t* available, size_t* total) {
  *available = free_bytes(current_gpu);
  *total = capacity_bytes();
  return 0;
}

int cudaPointerGetAttributes(int attributes[2], void* address) {
  const Range range = look_up(address, 0);
  attributes[0] = range.bytes == 0 ? 0 : range.gpu == kPinned ? 1 : 2;
  return answer(&attributes[1], range.gpu == kPinned ? 0 : range.gpu);
}

/// Large copies are left out, so that a large model costs no memory.
int cudaMemcpyAsync(void* to, const void* from, size_t bytes) {
  if (bytes <= 64 << 10) memmove(to, from, bytes);
  return 0;
}

// Expandable segments

int cuMemAddressReserve(char** address, size_t bytes) { return !(*address = map_aligned(bytes)); }
int cuMemGetAllocationGranularity(size_t* bytes) { return !(*bytes = kAlignment); }
int cuMemRelease(void* handle) { return cudaFree(handle); }

int cuMemCreate(void** handle, size_t bytes) {
  const int outer_error = last_error, error = cudaMalloc(handle, bytes);
  last_error = outer_error;
  return error;
}

// Devices

int cudaGetDeviceCount(int* count) { return answer(count, kGpus); }
int cudaGetDevice(int* gpu) { return answer(gpu, current_gpu); }
int cudaSetDevice(int gpu) { return answer(&current_gpu, gpu); }
int cudaRuntimeGetVersion(int* version) { return answer(version, 1000 * CUDA_MAJOR + 40); }
int cudaDriverGetVersion(int* version) { return answer(version, 1000 * CUDA_MAJOR + 80); }
int cudaDeviceGetAttribute(int* value) { return answer(value, 1); }
int cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks) { return answer(blocks, 4); }
int cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  return answer(least, 0) + answer(greatest, -3);
}
int cuDeviceGet(int* device, int gpu) { return answer(device, gpu); }
int cuDeviceGetAttribute(int* value) { return answer(value, 0); }
int cuCtxGetCurrent(uintptr_t* context) { return !(*context = 1); }
int cuDevicePrimaryCtxGetState(int gpu, int* flags, int* is_active) {
  return answer(flags, 0) + answer(is_active, gpu >= 0);
}

/// CUB chooses its algorithms by the version of a kernel's code.
int cudaFuncGetAttributes(int attributes[10]) {
  const int usual[10] = {[6] = 1024, [7] = 32, [8] = 80, [9] = 80};
  return !memcpy(attributes, usual, sizeof usual);
}

int cuDeviceGetName(char* name, int room) { return snprintf(name, room, "Simulated GPU") < 0; }

int cuDeviceGetUuid(unsigned char uuid[16], int gpu) {
  for (int index = 0; index < 16; ++index) uuid[index] = 0x11 * index + gpu;
  return 0;
}

int cudaGetDeviceProperties(char* properties) {
  // The fields of cudaDeviceProp that PyTorch's launches read, by their offsets in CUDA 12 and in 13.
  static const struct {
    int offsets[2], value;
  } fields[] = {{{296, 296}, 48 << 10},  {{304, 304}, 1 << 16},   {{308, 308}, 32},
                {{320, 320}, 1024},      {{324, 324}, 1024},      {{328, 328}, 1024},
                {{332, 332}, 64},        {{336, 336}, INT32_MAX}, {{340, 340}, 65535},
                {{344, 344}, 65535},     {{360, 360}, 8},         {{388, 384}, 108},
                {{624, 604}, 2048},      {{640, 624}, 164 << 10}, {{648, 632}, 1 << 16},
                {{696, 672}, 163 << 10}, {{712, 688}, 32}};
  enum { kSmallestSize = 1008, kTotalMemory = 288 };
  memset(properties, 0, kSmallestSize);
  snprintf(properties, 256, "Simulated GPU");
  const uint64_t total = capacity_bytes();
  memcpy(properties + kTotalMemory, &total, sizeof total);
  for (size_t index = 0; index < sizeof fields / sizeof *fields; ++index)
    memcpy(properties + fields[index].offsets[CUDA_MAJOR > 12], &fields[index].value, sizeof(int));
  return 0;
}
int cudaGetDeviceProperties_v2(char* properties) { return cudaGetDeviceProperties(properties); }

// Errors

int cudaGetLastError(void) {
  const int error = last_error;
  last_error = 0;
  return error;
}
const char* cudaGetErrorString(int error) {
  return error == kOutOfMemory ? "out of memory" : "simulated error";
}
const char* cudaGetErrorName(int error) { return cudaGetErrorString(error); }
int cuGetErrorString(int error, const char** text) { return !(*text = cudaGetErrorString(error)); }

// Streams and graphs. Once an event is recorded, the GPU is busy until the program waits for it.

int cudaStreamCreateWithPriority(uintptr_t* stream) { return new_handle(stream); }
int cudaEventCreateWithFlags(uintptr_t* event) { return new_handle(event); }
int cudaEventRecord(void) { return answer(&is_busy, 1); }
int cudaEventRecordWithFlags(void) { return answer(&is_busy, 1); }
int cudaEventQuery(void) { return is_busy ? kNotReady : 0; }
int cudaEventSynchronize(void) { return answer(&is_busy, 0); }
int cudaDeviceSynchronize(void) { return answer(&is_busy, 0); }
int cudaGraphInstantiateWithFlags(uintptr_t* executable) { return new_handle(executable); }
int cudaGraphInstantiate(uintptr_t* executable) { return new_handle(executable); }
int cudaGraphGetNodes(void* graph, void* nodes, size_t* count) { return !(*count = graph || nodes); }
int cudaStreamIsCapturing(void* stream, int* status) {
  return answer(status, stream && stream == capturing_stream);
}

int cudaStreamBeginCapture(void* stream) {
  capturing_stream = stream;
  return !++capture_id;
}

int cudaStreamEndCapture(void* stream, uintptr_t* graph) {
  if (stream == capturing_stream) capturing_stream = NULL;
  return new_handle(graph);
}

int cudaStreamGetCaptureInfo(void* stream, int* status, uint64_t* id, uintptr_t* graph) {
  if (id) *id = capture_id;
  if (graph) *graph = 1;
  return cudaStreamIsCapturing(stream, status);
}
int cudaStreamGetCaptureInfo_v2(void* stream, int* status, uint64_t* id, uintptr_t* graph) {
  return cudaStreamGetCaptureInfo(stream, status, id, graph);
}

// Loading

static int succeed(void) { return 0; }

void* __cudaRegisterFatBinary(void) { return &handles; }

int cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned version, uint64_t flags,
                                     int* status) {
  (void)version, (void)flags;
  Dl_info self;
  dladdr(&handles, &self);
  *function = dlsym(dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD), name);
  if (!*function) *function = (void*)succeed;
  return status ? answer(status, 0) : 0;
}
