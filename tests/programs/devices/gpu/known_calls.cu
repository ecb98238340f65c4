// known_calls NAME: makes calls whose totals scripts/gpu-checklist knows. It needs a real GPU.
#include <cuda.h>
#include <cuda_runtime.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>

#define OK(call) check(call, #call)

namespace {

constexpr size_t kMiB = 1 << 20;

void check(int status, const char* call) {
  if (status == 0) return;
  std::fprintf(stderr, "%s gave error %d\n", call, status);
  std::exit(1);
}

__global__ void spin(long long cycles) {
  for (const long long start = clock64(); clock64() - start < cycles;) {
  }
}

void* allocate(size_t bytes) {
  void* block = nullptr;
  OK(cudaMalloc(&block, bytes));
  return block;
}

void count() {
  int devices = 0;
  OK(cudaGetDeviceCount(&devices));
  std::printf("%d\n", devices);
}

void version() { std::printf("%d\n", CUDA_VERSION / 1000); }

void simple() {
  allocate(kMiB);
  spin<<<1, 1>>>(0);
  OK(cudaDeviceSynchronize());
}

/// Prints the pitched block's size, which the device chooses.
void memory() {
  void *pitched, *managed, *ordered, *pooled, *refused;
  size_t pitch = 0;
  OK(cudaFree(allocate(kMiB)));
  OK(cudaMallocPitch(&pitched, &pitch, 100, 10));
  OK(cudaMallocManaged(&managed, 2 * kMiB));
  cudaMemPool_t pool;
  OK(cudaDeviceGetDefaultMemPool(&pool, 0));
  OK(cudaMallocAsync(&ordered, 4 * kMiB, cudaStreamPerThread));
  OK(cudaMallocFromPoolAsync(&pooled, 8 * kMiB, pool, cudaStreamPerThread));
  OK(cudaFreeAsync(ordered, cudaStreamPerThread));
  OK(cudaMalloc(&refused, kMiB * kMiB * 16) != cudaErrorMemoryAllocation);
  std::printf("%zu\n", pitch * 10);
}

template <class Function>
Function* from_driver(Function* /*like*/, const char* name) {
  void* function = nullptr;
#if CUDA_VERSION >= 12050
  OK(cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault));
#else
  OK(cudaGetDriverEntryPoint(name, &function, cudaEnableDefault));
#endif
  return reinterpret_cast<Function*>(function);
}
#define DRIVER(name, ...) OK(from_driver(static_cast<decltype(&name)>(nullptr), #name)(__VA_ARGS__))

/// One block is released while mapped and stays. The other is retained, unmapped and released twice.
void virtual_memory() {
  OK(cudaFree(nullptr));
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
  CUdeviceptr range;
  DRIVER(cuMemAddressReserve, &range, 64 * kMiB, 0, 0, 0);
  CUmemGenericAllocationHandle handle;
  for (size_t offset : {size_t{0}, 2 * kMiB}) {
    DRIVER(cuMemCreate, &handle, 2 * kMiB, &properties, 0);
    DRIVER(cuMemMap, range + offset, 2 * kMiB, 0, handle, 0);
    if (offset == 0) DRIVER(cuMemRelease, handle);
  }
  DRIVER(cuMemRetainAllocationHandle, &handle, reinterpret_cast<void*>(range + 2 * kMiB));
  DRIVER(cuMemUnmap, range + 2 * kMiB, 2 * kMiB);
  for (int i = 0; i < 2; ++i) DRIVER(cuMemRelease, handle);
}

void pinned() {
  void *first, *second, *own = std::aligned_alloc(4096, kMiB);
  OK(cudaMallocHost(&first, 256 * kMiB));
  OK(cudaHostAlloc(&second, 256 * kMiB, cudaHostAllocPortable));
  OK(cudaFreeHost(first));
  OK(cudaHostRegister(own, kMiB, 0));
  OK(cudaHostUnregister(own));
}

void work() {
  void *a = allocate(kMiB), *b = allocate(kMiB), *host = std::calloc(1, kMiB);
  OK(cudaMemcpy(a, host, kMiB, cudaMemcpyHostToDevice));
  OK(cudaMemcpyAsync(b, a, 2000, cudaMemcpyDeviceToDevice, cudaStreamPerThread));
  OK(cudaMemcpy2D(host, 100, a, 512, 100, 3, cudaMemcpyDeviceToHost));
  OK(cudaMemset(a, 0, 4096));
  long long cycles = 0;
  void* arguments[] = {&cycles};
  spin<<<1, 1>>>(cycles);
  OK(cudaLaunchCooperativeKernel(reinterpret_cast<void*>(spin), 1, 1, arguments));
  const cudaLaunchConfig_t configuration{1, 1};
  OK(cudaLaunchKernelEx(&configuration, spin, cycles));
  OK(cudaDeviceSynchronize());
}

void peer() {
  void* const source = allocate(kMiB);
  cudaDeviceEnablePeerAccess(1, 0);  // Without it, the copy goes through the host.
  OK(cudaSetDevice(1));
  OK(cudaMemcpyPeer(allocate(kMiB), 1, source, 0, kMiB));
  OK(cudaDeviceSynchronize());
}

/// Prints the nanoseconds that CUDA's events give a kernel, then an upload.
void timed() {
  constexpr size_t kBytes = 512 * kMiB;
  void *device = allocate(kBytes), *host;
  OK(cudaMallocHost(&host, kBytes));
  cudaEvent_t marks[3];
  for (cudaEvent_t& mark : marks) OK(cudaEventCreate(&mark));
  spin<<<1, 1>>>(0);  // Loads the module.
  OK(cudaEventRecord(marks[0]));
  spin<<<1, 1>>>(200'000'000);
  OK(cudaEventRecord(marks[1]));
  OK(cudaMemcpyAsync(device, host, kBytes, cudaMemcpyHostToDevice));
  OK(cudaEventRecord(marks[2]));
  OK(cudaDeviceSynchronize());
  for (int i = 0; i < 2; ++i) {
    float milliseconds = 0;
    OK(cudaEventElapsedTime(&milliseconds, marks[i], marks[i + 1]));
    std::printf("%.0f\n", milliseconds * 1e6);
  }
}

cudaStream_t new_stream() {
  cudaStream_t stream;
  OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

void capture_kernels(cudaStream_t stream, int count) {
  for (int node = 0; node < count; ++node) spin<<<1, 1, 0, stream>>>(0);
}

cudaGraphExec_t build_graph(cudaStream_t stream, int kernels) {
  cudaGraph_t captured;
  cudaGraphExec_t executable;
  void* scratch;
  OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  OK(cudaMallocAsync(&scratch, kMiB, stream));
  capture_kernels(stream, kernels);
  OK(cudaFreeAsync(scratch, stream));
  OK(cudaStreamEndCapture(stream, &captured));
  OK(cudaGraphInstantiateWithFlags(&executable, captured, 0));
  return executable;
}

void replay(cudaGraphExec_t executable, cudaStream_t stream, int times) {
  for (int i = 0; i < times; ++i) OK(cudaGraphLaunch(executable, stream));
  OK(cudaStreamSynchronize(stream));
}

void graph() {
  const cudaStream_t stream = new_stream();
  replay(build_graph(stream, 3), stream, 5);
}

/// Prints the nanoseconds per replay of a graph as large as one of vLLM's.
void replays() {
  constexpr int kReplays = 200;
  const cudaStream_t stream = new_stream();
  const cudaGraphExec_t executable = build_graph(stream, 2000);
  replay(executable, stream, 1);
  const auto start = std::chrono::steady_clock::now();
  replay(executable, stream, kReplays);
  std::printf("%ld\n", (std::chrono::steady_clock::now() - start).count() / kReplays);
}

/// Two kernels of about 100 ms run side by side.
void overlapping() {
  spin<<<1, 1>>>(0);  // Loading the module would make the second wait for the first.
  OK(cudaDeviceSynchronize());
  for (const cudaStream_t stream : {new_stream(), new_stream()}) spin<<<1, 1, 0, stream>>>(200'000'000);
  OK(cudaDeviceSynchronize());
}

/// Prints the most that the pool held, by the driver's own count.
void growing_pool() {
  void* block;
  for (int i = 0; i < 4; ++i) OK(cudaMallocAsync(&block, 100 * kMiB, cudaStreamPerThread));
  OK(cudaDeviceSynchronize());
  cudaMemPool_t pool;
  uint64_t bytes = 0;
  OK(cudaDeviceGetDefaultMemPool(&pool, 0));
  OK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrReservedMemHigh, &bytes));
  std::printf("%lu\n", bytes);
}

/// Allocates on the second device, by its stream and by its pool, while the first is current.
void other_device() {
  void* block;
  cudaMemPool_t pool;
  OK(cudaSetDevice(1));
  const cudaStream_t stream = new_stream();
  OK(cudaSetDevice(0));
  OK(cudaMallocAsync(&block, kMiB, stream));
  OK(cudaDeviceGetDefaultMemPool(&pool, 1));
  OK(cudaMallocFromPoolAsync(&block, 2 * kMiB, pool, cudaStreamPerThread));
}

/// Prints how many copies of 1,000 bytes it made in one call. CUDA 12 has another form of the call, or none.
void batch() {
#if CUDA_VERSION >= 13000
  constexpr size_t kCopies = 16;
  void *to[kCopies], *from[kCopies];
  size_t sizes[kCopies], first = 0;
  for (size_t i = 0; i < kCopies; ++i) to[i] = allocate(1000), from[i] = allocate(1000), sizes[i] = 1000;
  cudaMemcpyAttributes attributes{};
  attributes.srcAccessOrder = cudaMemcpySrcAccessOrderStream;
  OK(cudaMemcpyBatchAsync(to, from, sizes, kCopies, &attributes, &first, 1, new_stream()));
  OK(cudaDeviceSynchronize());
  std::printf("%zu\n", kCopies);
#else
  std::puts("0");
#endif
}

/// Asks twice for two thirds of the device, and gets over the refusal by freeing the first block.
void recovered() {
  size_t free_bytes = 0, total_bytes = 0;
  OK(cudaMemGetInfo(&free_bytes, &total_bytes));
  void *cached = allocate(free_bytes / 3 * 2), *refused;
  OK(cudaMalloc(&refused, free_bytes / 3 * 2) != cudaErrorMemoryAllocation);
  OK(cudaFree(cached));
  allocate(free_bytes / 3 * 2);
}

void reset() {
  simple();
  OK(cudaDeviceReset());
  simple();
}

void forked() {
  simple();
  if (fork() == 0) std::exit(0);
  int status = 0;
  wait(&status);
  OK(status);
}

/// As a worker of multiprocessing does, the child starts CUDA and runs no exit handlers.
void worker() {
  if (fork() == 0) {
    simple();
    spin<<<1, 1>>>(2'000'000'000);
    _exit(0);
  }
  int status = 0;
  wait(&status);
  OK(status);
}

/// The GPU is still at work on 20,000 kernels when the signal comes.
void terminated() {
  allocate(kMiB);
  for (int i = 0; i < 20'000; ++i) spin<<<1, 1>>>(100'000);
  std::raise(SIGTERM);
}

void unsynchronised() { spin<<<1, 1>>>(2'000'000'000); }

/// Prints the nanoseconds per launch, then those of start-up.
void launches() {
  constexpr int kLaunches = 100'000;
  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = Clock::now();
  simple();
  const Clock::time_point ready = Clock::now();
  for (int i = 0; i < kLaunches; ++i) spin<<<1, 1>>>(0);
  OK(cudaDeviceSynchronize());
  std::printf("%ld\n%ld\n", (Clock::now() - ready).count() / kLaunches, (ready - start).count());
}

}  // namespace

int main(int /*argc*/, char** argv) {
  const std::map<std::string, void (*)()> scenarios = {{"count", count},
                                                       {"simple", simple},
                                                       {"memory", memory},
                                                       {"virtual_memory", virtual_memory},
                                                       {"pinned", pinned},
                                                       {"work", work},
                                                       {"peer", peer},
                                                       {"timed", timed},
                                                       {"graph", graph},
                                                       {"reset", reset},
                                                       {"forked", forked},
                                                       {"unsynchronised", unsynchronised},
                                                       {"launches", launches},
                                                       {"replays", replays},
                                                       {"overlapping", overlapping},
                                                       {"growing_pool", growing_pool},
                                                       {"other_device", other_device},
                                                       {"batch", batch},
                                                       {"recovered", recovered},
                                                       {"worker", worker},
                                                       {"terminated", terminated},
                                                       {"version", version}};
  scenarios.at(argv[1])();
}
