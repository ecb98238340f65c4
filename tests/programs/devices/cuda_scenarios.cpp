// cuda_scenarios NAME: replays one scenario. tests/e2e/test_cuda.py has the totals that each must give.
#include <nvtx3/nvToolsExt.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <map>
#include <string_view>

#include "probe/adapters/cuda/records.hpp"
#include "simulated_driver.hpp"

namespace {

using namespace memtally::probe::cuda;

constexpr size_t kMiB = 1 << 20;
SimulatedDriver gpu;

KernelRecord kernel(const char* name) {
  return {.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, .name = name};
}
CopyRecord copy(CUpti_ActivityMemcpyKind way, uint64_t bytes) {
  return {.kind = CUPTI_ACTIVITY_KIND_MEMCPY, .copyKind = static_cast<uint8_t>(way), .bytes = bytes};
}
uint32_t launch() { return gpu.call(DRIVER(cuLaunchKernel)); }
void allocate(CUdeviceptr address, size_t bytes) { gpu.call(DRIVER(cuMemAlloc_v2, &address, bytes)); }

void load_weights() { allocate(0x100, 1000); }
void ask_too_much() {
  // A failed call's output must not be read.
  gpu.call(DRIVER(cuMemAlloc_v2, reinterpret_cast<CUdeviceptr*>(8), kMiB * kMiB), CUDA_ERROR_OUT_OF_MEMORY);
}

void memory() {
  CUcontext context = gpu.context();
  gpu.call(DRIVER(cuDevicePrimaryCtxRetain, &context), CUDA_SUCCESS, [] { usleep(2000); });
  gpu.call(DRIVER(cuModuleLoadData), CUDA_SUCCESS, [] { usleep(1000); });
  load_weights();
  CUdeviceptr pitched = 0x200, managed = 0x300, ordered = 0x400, pooled = 0x500;
  size_t pitch = 512;
  gpu.call(DRIVER(cuMemAllocPitch_v2, &pitched, &pitch, 100, 10));
  gpu.call(DRIVER(cuMemAllocManaged, &managed, 300));
  ask_too_much();
  gpu.call(DRIVER(cuMemFree_v2, pitched));
  gpu.call(DRIVER(cuMemFree_v2, managed), CUDA_ERROR_INVALID_VALUE);
  gpu.call(DRIVER(cuMemAllocAsync_ptsz, &ordered, 40));
  gpu.call(DRIVER(cuMemAllocFromPoolAsync, &pooled, 5));
  gpu.call(DRIVER(cuMemFreeAsync_ptsz, ordered));
  gpu.record(PoolRecord{.kind = CUPTI_ACTIVITY_KIND_MEMORY_POOL,
                        .memoryPoolOperationType = CUPTI_ACTIVITY_MEMORY_POOL_OPERATION_TYPE_CREATED,
                        .address = 0x400,
                        .size = 32 * kMiB});
  gpu.device = 1;
  allocate(0x600, 77);
}

void pinned() {
  void *first = nullptr, *second = nullptr;
  gpu.call(DRIVER(cuMemHostAlloc, &first, 2 * kMiB), CUDA_SUCCESS, [&] { first = std::malloc(2 * kMiB); });
  gpu.call(DRIVER(cuMemFreeHost, first));
  gpu.call(DRIVER(cuMemAllocHost_v2, &second, kMiB), CUDA_SUCCESS,
           [&] { second = mmap(nullptr, kMiB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); });
  void* const own = std::malloc(3 * kMiB);
  for (int i = 0; i < 2; ++i) {
    gpu.call(DRIVER(cuMemHostRegister_v2, own, 3 * kMiB));
    gpu.call(DRIVER(cuMemHostUnregister, own));
  }
}

void create(CUmemGenericAllocationHandle handle, CUresult result = CUDA_SUCCESS,
            CUmemLocation where = {CU_MEM_LOCATION_TYPE_DEVICE, 1}) {
  const CUmemAllocationProp properties{.location = where};
  gpu.call(DRIVER(cuMemCreate, &handle, 2 * kMiB, &properties), result);
}

/// As llama.cpp's pool does.
void release_then_unmap() {
  gpu.call(DRIVER(cuMemAddressReserve, nullptr, 1024 * kMiB));
  for (size_t i = 0; i < 3; ++i) {
    create(9);
    gpu.call(DRIVER(cuMemMap, 2 * kMiB * i, 2 * kMiB, 0, 9));
    gpu.call(DRIVER(cuMemRelease, 9));
  }
  gpu.call(DRIVER(cuMemUnmap, 0, 4 * kMiB));
}

/// As PyTorch's expandable segments do.
void unmap_then_release() {
  create(1, CUDA_ERROR_NOT_PERMITTED);
  for (size_t handle = 1; handle <= 2; ++handle) {
    create(handle);
    gpu.call(DRIVER(cuMemMap, 2 * kMiB * handle, 2 * kMiB, 0, handle));
  }
  create(3, CUDA_ERROR_OUT_OF_MEMORY);
  CUmemGenericAllocationHandle retained = 2;
  gpu.call(DRIVER(cuMemRetainAllocationHandle, &retained, reinterpret_cast<void*>(5 * kMiB)));
  gpu.call(DRIVER(cuMemUnmap, 2 * kMiB, 4 * kMiB));
  gpu.call(DRIVER(cuMemRelease, 1));
  gpu.call(DRIVER(cuMemRelease, 2));
  create(3);
  gpu.call(DRIVER(cuMemRelease, 3));

  constexpr CUmemGenericAllocationHandle kImported = 77;
  gpu.call(DRIVER(cuMemMap, 64 * kMiB, 2 * kMiB, 0, kImported));
  gpu.call(DRIVER(cuMemRelease, kImported));
  create(4, CUDA_SUCCESS, {CU_MEM_LOCATION_TYPE_HOST_NUMA, 5});
}

uint32_t forward() {
  nvtxRangePushA("forward");
  gpu.work(copy(CUPTI_ACTIVITY_MEMCPY_KIND_HTOD, 4000), gpu.call(DRIVER(cuMemcpyHtoDAsync_v2_ptsz)), 40);
  const uint32_t correlation = launch();
  nvtxRangePop();
  return correlation;
}

void work() {
  const uint32_t late = forward();
  nvtxRangePushA("backward");
  const uint32_t first = gpu.call(DRIVER(cuLaunchKernelEx)),
                 second = gpu.call(DRIVER(cuLaunchCooperativeKernel));
  gpu.work(kernel("reduce"), second, 300);
  gpu.record(CUpti_ActivityOverhead3{.kind = CUPTI_ACTIVITY_KIND_OVERHEAD});
  gpu.work(kernel("reduce"), first, 200);
  gpu.cupti().deliver();
  gpu.work(kernel("_Z4gemmPKfPf"), late, 1000);
  nvtxRangePop();

  gpu.call(DRIVER(cuLaunchKernel), CUDA_ERROR_INVALID_VALUE);
  gpu.work(kernel("untimed"), launch(), 0);
  gpu.work(kernel("stranger"), 9999, 5);
  gpu.work(copy(CUPTI_ACTIVITY_MEMCPY_KIND_DTOH, 500), gpu.call(DRIVER(cuMemcpyDtoH_v2_ptds)), 50);
  gpu.work(copy(CUPTI_ACTIVITY_MEMCPY_KIND_HTOH, 1), gpu.call(DRIVER(cuMemcpy)), 1);
#if CUDA_VERSION >= 13000
  const uint32_t batch = gpu.call(DRIVER(cuMemcpyBatchAsync_v2));
#else
  const uint32_t batch = gpu.call(DRIVER(cuMemcpy3D_v2));
#endif
  for (int i = 0; i < 2; ++i) gpu.work(copy(CUPTI_ACTIVITY_MEMCPY_KIND_DTOD, 30), batch, 3);
  gpu.work(PeerCopyRecord{.kind = CUPTI_ACTIVITY_KIND_MEMCPY2, .bytes = 7}, gpu.call(DRIVER(cuMemcpyPeer)),
           70);
  gpu.work(SetRecord{.kind = CUPTI_ACTIVITY_KIND_MEMSET, .bytes = 64}, gpu.call(DRIVER(cuMemsetD8_v2)), 9);
}

void replay(CUgraphExec executable) {
  const uint32_t correlation = gpu.call(DRIVER(cuGraphLaunch, executable));
  gpu.work(kernel("first_node"), correlation, 10);
  gpu.cupti().deliver();
  gpu.work(kernel("second_node"), correlation, 20);
}

void graph() {
  auto* const captured = reinterpret_cast<CUgraph>(0x10);
  auto* executable = reinterpret_cast<CUgraphExec>(0x20);
  CUdeviceptr scratch = 0x100;
  gpu.capture(captured, DRIVER(cuMemAllocAsync, &scratch, 256));
  for (int node = 0; node < 2; ++node) gpu.capture(captured, DRIVER(cuLaunchKernel));
  gpu.capture(captured, DRIVER(cuMemFreeAsync, scratch));
  gpu.call(DRIVER(cuGraphInstantiateWithFlags, &executable, captured));
  gpu.call(DRIVER(cuGraphDestroy, captured));
  for (int i = 0; i < 3; ++i) replay(executable);
}

void dropped() {
  gpu.work(kernel("kept"), launch(), 10);
  for (int i = 0; i < 7; ++i) launch();
  gpu.cupti().drop(5);
  gpu.cupti().deliver();
  gpu.cupti().drop(2);
}

void simple() {
  load_weights();
  gpu.work(kernel("kept"), launch(), 10);
}

void reset() {
  simple();
  gpu.call(DRIVER(cuDevicePrimaryCtxReset_v2), CUDA_SUCCESS, [] {
    gpu.resource(CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING);
    gpu.cupti().discard();
  });
  allocate(0x100, 20);
}

void forked() {
  simple();
  if (fork() == 0) {
    allocate(0x200, 1);
    gpu.call(DRIVER(cuDevicePrimaryCtxReset_v2));
    std::exit(0);
  }
  int status = 0;
  wait(&status);
  if (status != 0) std::abort();
}

void exit_with_work_pending() {
  simple();
  gpu.work(kernel("pending"), launch(), 0, false);
}

void exit_without_handlers() {
  exit_with_work_pending();
  while (gpu.cupti().undelivered() != 0) usleep(10'000);
  _exit(0);
}

/// As torch.profiler does, with or without `subscribes`.
void profile_in_between(bool subscribes) {
  simple();
  void* const profiler = dlopen(std::getenv("RIVAL_PROFILER"), RTLD_NOW | RTLD_LOCAL);
  reinterpret_cast<void (*)(bool)>(dlsym(profiler, "start_profiling"))(subscribes);
  gpu.work(kernel("theirs"), launch(), 10);
  allocate(0x200, 20);
  reinterpret_cast<void (*)()>(dlsym(profiler, "stop_profiling"))();
  gpu.work(kernel("nobodys"), launch(), 10);
}

/// A profiler that finds CUPTI's functions with dlsym, so that memtally cannot see it coming.
void records_taken_unseen() {
  simple();
  gpu.cupti().deliver();
  for (int i = 0; i < 3; ++i) launch();
  gpu.call(DRIVER(cuMemcpyHtoD_v2));  // An empty copy gives no record, and is no loss.
}

void fatal_error() {
  simple();
  gpu.cupti().deliver();
  gpu.cupti().fail("out of buffers");
  allocate(0x200, 20);
}

void tiny_copies() {
  simple();
  for (int i = 0; i < 2000; ++i)
    gpu.work(copy(CUPTI_ACTIVITY_MEMCPY_KIND_DTOH, 4), gpu.call(DRIVER(cuMemcpyDtoH_v2)), 10'000);
}

}  // namespace

int main(int /*argc*/, char** argv) {
  const std::map<std::string_view, void (*)()> scenarios = {
      {"simple", simple},
      {"memory", memory},
      {"pinned", pinned},
      {"release_then_unmap", release_then_unmap},
      {"unmap_then_release", unmap_then_release},
      {"work", work},
      {"graph", graph},
      {"dropped", dropped},
      {"reset", reset},
      {"rival_traces", [] { profile_in_between(false); }},
      {"rival_subscribes", [] { profile_in_between(true); }},
      {"records_taken_unseen", records_taken_unseen},
      {"fatal_error", fatal_error},
      {"tiny_copies", tiny_copies},
      {"forked", forked},
      {"exit_with_work_pending", exit_with_work_pending},
      {"exit_without_handlers", exit_without_handlers}};
  scenarios.at(argv[1])();
  std::puts("done");
}
