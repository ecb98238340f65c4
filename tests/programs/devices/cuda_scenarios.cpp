// cuda_scenarios NAME: replays one scenario. tests/e2e/test_cuda.py has the totals that each must give.
#include <nvtx3/nvToolsExt.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <map>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "probe/adapters/cuda/records.hpp"
#include "simulated_driver.hpp"

namespace {

using namespace memtally::probe::cuda;

constexpr size_t kMiB = 1 << 20;

/// The driver starts in a child if the environment says so, as in a worker of multiprocessing.
SimulatedDriver gpu = [] {
  if (std::getenv("IN_A_FORKED_CHILD") && fork() != 0) {
    int status = 0;
    wait(&status);
    std::exit(status != 0);
  }
  return SimulatedDriver();
}();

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
  CopyRecord several = copy(CUPTI_ACTIVITY_MEMCPY_KIND_DTOD, 30);
  gpu.work(several, batch, 3);
#if CUPTI_API_VERSION >= 26
  several.copyCount = 5;
#endif
  gpu.work(several, batch, 3);
  gpu.work(PeerCopyRecord{.kind = CUPTI_ACTIVITY_KIND_MEMCPY2, .bytes = 7}, gpu.call(DRIVER(cuMemcpyPeer)),
           70);
  gpu.work(SetRecord{.kind = CUPTI_ACTIVITY_KIND_MEMSET, .bytes = 64}, gpu.call(DRIVER(cuMemsetD8_v2)), 9);
}

/// A node without a handle is one that CUPTI never announced.
void replay(CUgraphExec executable, const std::vector<CUgraphNode>& nodes) {
  nvtxRangePushA("decode");
  const uint32_t correlation = gpu.call(DRIVER(cuGraphLaunch, executable));
  nvtxRangePop();
  for (uint64_t time_ns = 10; CUgraphNode node : nodes) {
    KernelRecord record = kernel("node");
    record.graphNodeId = kFirstNodeId + reinterpret_cast<uintptr_t>(node);
    gpu.work(record, correlation, time_ns);
    gpu.cupti().deliver();
    time_ns *= 10;
  }
}

CUgraphNode attention(CUgraph graph) {
  nvtxRangePushA("attention");
  CUgraphNode node = gpu.capture(graph, DRIVER(cuLaunchKernel));
  nvtxRangePop();
  return node;
}
CUgraphNode added_by_hand(CUgraph graph) { return gpu.capture(graph, DRIVER(cuGraphAddKernelNode_v2)); }

void capture_scratch(CUgraph graph, size_t bytes) {
  CUdeviceptr scratch = 0x100;
  gpu.capture(graph, DRIVER(cuMemAllocAsync, &scratch, bytes));
  gpu.capture(graph, DRIVER(cuMemFreeAsync, scratch));
}

void graph() {
  auto* const captured = reinterpret_cast<CUgraph>(0x10);
  auto* clone = reinterpret_cast<CUgraph>(0x18);
  auto* executable = reinterpret_cast<CUgraphExec>(0x20);
  capture_scratch(captured, 256);
  std::vector nodes = {attention(captured), added_by_hand(captured)};
  nodes = gpu.copy(nodes, DRIVER(cuGraphClone, &clone, captured));
  gpu.call(DRIVER(cuGraphDestroy, captured));
  nodes = gpu.copy(nodes, DRIVER(cuGraphInstantiateWithFlags, &executable, clone));
  gpu.call(DRIVER(cuGraphDestroy, clone));
  nodes.push_back(nullptr);
  for (int i = 0; i < 3; ++i) replay(executable, nodes);
}

/// As llama.cpp does from one token to the next.
void graph_updated() {
  auto *const first = reinterpret_cast<CUgraph>(0x10), *const second = reinterpret_cast<CUgraph>(0x18);
  auto* executable = reinterpret_cast<CUgraphExec>(0x20);
  capture_scratch(first, 1);
  capture_scratch(second, 100);
  gpu.call(DRIVER(cuGraphInstantiateWithFlags, &executable, first));
  gpu.call(DRIVER(cuGraphExecUpdate_v2, executable, second), CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE);
  replay(executable, {});
  gpu.call(DRIVER(cuGraphExecUpdate_v2, executable, second));
  replay(executable, {});
}

void ask(size_t bytes, CUresult result = CUDA_SUCCESS) {
  static CUdeviceptr address = 0x1000;
  ++address;
  gpu.call(DRIVER(cuMemAlloc_v2, &address, bytes), result);
}

/// PyTorch frees its cache, and asks again from another line.
void free_cache_and_retry() {
  allocate(0x100, 1024 * kMiB);
  ask(2048 * kMiB, CUDA_ERROR_OUT_OF_MEMORY);
  gpu.call(DRIVER(cuMemFree_v2, 0x100));
  ask(2048 * kMiB);
}

/// XLA asks for less and less.
void back_off() {
  for (size_t mib = 900; mib >= 700; mib -= 100)
    ask(mib * kMiB, mib > 700 ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS);
}

void recovered() {
  free_cache_and_retry();
  back_off();
  ask(0, CUDA_ERROR_INVALID_VALUE);
}

void give_up() {
  for (int i = 0; i < 2; ++i) ask(64 * kMiB, CUDA_ERROR_OUT_OF_MEMORY);
}

void not_recovered() {
  recovered();
  give_up();
  std::thread([] { ask(64 * kMiB); }).join();
  ask(kMiB);
}

void pin_too_much() {
  load_weights();
  gpu.call(DRIVER(cuMemHostAlloc, nullptr, kMiB * kMiB), CUDA_ERROR_OUT_OF_MEMORY);
}

void pool_use(uint64_t pool_bytes,
              CUpti_ActivityMemoryPoolType type = CUPTI_ACTIVITY_MEMORY_POOL_TYPE_LOCAL) {
  MemoryRecord use{.kind = CUPTI_ACTIVITY_KIND_MEMORY2};
  use.memoryPoolConfig.memoryPoolType = type;
  use.memoryPoolConfig.address = 0x400;
  use.memoryPoolConfig.pool.size = pool_bytes;
  gpu.record(use);
}

/// Device 0 is current whenever it allocates. Each size is a power of ten, so the totals show what went
/// where.
void pools() {
  auto* const stream = reinterpret_cast<CUstream>(0x10);
  auto *made = reinterpret_cast<CUmemoryPool>(0x20), *usual = reinterpret_cast<CUmemoryPool>(0x30),
       *on_host = reinterpret_cast<CUmemoryPool>(0x40);
  gpu.device = 1;
  gpu.resource(CUPTI_CBID_RESOURCE_STREAM_CREATED, nullptr, stream);
  gpu.device = 0;
  CUmemPoolProps properties{.location = {CU_MEM_LOCATION_TYPE_DEVICE, 2}};
  gpu.call(DRIVER(cuMemPoolCreate, &made, &properties));
  properties.location = {CU_MEM_LOCATION_TYPE_HOST_NUMA, 7};
  gpu.call(DRIVER(cuMemPoolCreate, &on_host, &properties));
  gpu.call(DRIVER(cuDeviceGetDefaultMemPool, &usual, 1));
  CUdeviceptr blocks[] = {1, 2, 3, 4, 5};
  gpu.call(DRIVER(cuMemAllocAsync, &blocks[0], 1, stream));
  gpu.call(DRIVER(cuMemAllocFromPoolAsync, &blocks[1], 10, made, stream));
  gpu.call(DRIVER(cuMemAllocFromPoolAsync, &blocks[2], 100, usual));
  gpu.call(DRIVER(cuMemAllocFromPoolAsync, &blocks[3], 1000, on_host));
  gpu.resource(CUPTI_CBID_RESOURCE_STREAM_DESTROY_STARTING, nullptr, stream);
  gpu.call(DRIVER(cuMemAllocAsync, &blocks[4], 10'000, stream));
  for (const size_t mib : {32, 96, 64}) pool_use(mib * kMiB);
  pool_use(1024 * kMiB, CUPTI_ACTIVITY_MEMORY_POOL_TYPE_IMPORTED);  // That number is then a pid.
}

void overlapping() {
  const uint64_t now_ns =
      std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
  for (const auto& [begin_ms, end_ms] : {std::pair{5, 20}, {30, 31}, {0, 10}, {6, 7}}) {
    KernelRecord record = kernel("overlaps");
    record.start = now_ns + begin_ms * uint64_t{1'000'000};
    gpu.work(record, launch(), (end_ms - begin_ms) * uint64_t{1'000'000});
  }
}

/// It fills many buffers from two threads while the GPU is always one kernel behind. The names are long, and
/// a new one takes the place of an old one in memory.
void busy() {
  std::string name(2000, 'a');
  const auto launch_many = [&] {
    for (int i = 0; i < 12'000; ++i) {
      gpu.cupti().synchronise();
      gpu.work(kernel(name.c_str()), launch(), 10, false);
    }
  };
  std::thread(launch_many).join();
  launch_many();
  gpu.cupti().synchronise();
  while (gpu.cupti().undelivered() != 0) usleep(10'000);
  name.back() = 'b';
  gpu.work(kernel(name.c_str()), launch(), 10);
  gpu.cupti().deliver();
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
  gpu.work(kernel("cancelled"), launch(), 10, false);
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

/// The unfinished kernel comes first, so that no timer can deliver the finished one alone.
void exit_with_work_pending() {
  load_weights();
  gpu.work(kernel("pending"), launch(), 10, false);
  gpu.work(kernel("kept"), launch(), 10);
}

void say_done() {
  std::puts("done");
  std::fflush(stdout);
}

void exit_without_handlers() {
  exit_with_work_pending();
  say_done();
  _exit(0);
}

void exit_in_signal_handler() {
  exit_with_work_pending();
  say_done();
  std::signal(SIGTERM, [](int) { _exit(0); });
  std::raise(SIGTERM);
}

void exec_with_work_pending() {
  exit_with_work_pending();
  execl("/no/such/program", "nothing", nullptr);
  gpu.work(kernel("pending"), launch(), 10, false);
  execl("/bin/echo", "echo", "done", nullptr);
}

void terminated() {
  simple();
  while (gpu.cupti().undelivered() != 0) usleep(10'000);
  exit_with_work_pending();
  for (const size_t before = gpu.cupti().flushes(); gpu.cupti().flushes() == before;) usleep(10'000);
  std::raise(SIGTERM);
}

/// As torch.profiler does, with or without `subscribes`.
void profile_in_between(bool subscribes) {
  exit_with_work_pending();
  void* const profiler = dlopen(std::getenv("RIVAL_PROFILER"), RTLD_NOW | RTLD_LOCAL);
  reinterpret_cast<void (*)(bool, void*)>(dlsym(profiler, "start_profiling"))(
      subscribes, std::getenv("RIVAL_USES_DLSYM") ? gpu.library() : nullptr);
  gpu.work(kernel("theirs"), launch(), 10);
  allocate(0x200, 20);
  reinterpret_cast<void (*)()>(dlsym(profiler, "stop_profiling"))();
  gpu.work(kernel("nobodys"), launch(), 10);
}

void finalised() {
  exit_with_work_pending();
  reinterpret_cast<decltype(&cuptiFinalize)>(dlsym(gpu.library(), "cuptiFinalize"))();
  gpu.call(DRIVER(cuMemFree_v2, 0x100));
}

/// A profiler that has CUPTI linked into it, so that memtally cannot see it coming.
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
      {"graph_updated", graph_updated},
      {"recovered", recovered},
      {"not_recovered", not_recovered},
      {"pin_too_much", pin_too_much},
      {"pools", pools},
      {"overlapping", overlapping},
      {"busy", busy},
      {"finalised", finalised},
      {"exit_in_signal_handler", exit_in_signal_handler},
      {"exec_with_work_pending", exec_with_work_pending},
      {"terminated", terminated},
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
