// Reports the blocks of PyTorch's CUDA allocator. Its hooks run under the allocator's lock, so they never
// take the GIL, and an exception follows a failure, so they hold no state across one.
//
// A block's deleter must stay as it is: `record_stream` silently ignores a block that has another.
#include "probe/adapters/torch/cuda_trace.hpp"
#include "probe/adapters/torch/models.hpp"
#include "probe/adapters/torch/operations.hpp"
#include "probe/adapters/torch/tensors.hpp"
#include "probe/runtime/adapter.hpp"
#include "probe/runtime/emit.hpp"
#include "wire/torch_events.hpp"

namespace memtally::probe::torch {
namespace {

using imports::Hook;

/// c10::Device.
struct Device {
  int8_t type;
  int8_t index;
};
constexpr int8_t kCudaType = 1;
constexpr int kCudaOutOfMemory = 2;

void (*real_report_block)(void* data, int64_t bytes, size_t allocated, size_t reserved, Device);
void (*real_report_failure)(int64_t bytes, size_t allocated, size_t reserved, Device);
int (*real_malloc_async)(void** data, size_t bytes, void* stream);
int (*real_free_async)(void* data, void* stream);
int (*get_device)(int* device);

void send_block(wire::CacheAllocated block) {
  const auto [pass, module] = current_origin();
  block.pass = pass;
  block.module = module;
  send_with_stack(block);
  newest_storage = reinterpret_cast<void*>(block.address);
}

// The native allocator tells PyTorch's profiler of every block, whether that is running or not.
void report_block(void* data, int64_t bytes, size_t allocated, size_t reserved, Device device) {
  const TraceEntry entry = take_trace_entry();
  const auto is_traced_as = [&](TraceEntry::Action action) {
    return entry.action == action && entry.address == id_of(data) && entry.device == device.index;
  };
  if (device.type == kCudaType && bytes > 0) {
    const bool is_traced = is_traced_as(TraceEntry::Action::alloc) && entry.bytes <= uint64_t(bytes);
    send_block({device.index, id_of(data), uint64_t(bytes), is_traced ? entry.bytes : 0,
                is_traced ? entry.stream : 0, allocated, reserved});
  } else if (device.type == kCudaType) {
    send(wire::CacheFreed{device.index, id_of(data), is_traced_as(TraceEntry::Action::free_requested)});
  }
  real_report_block(data, bytes, allocated, reserved, device);
}

void report_failure(int64_t bytes, size_t allocated, size_t reserved, Device device) {
  const TraceEntry entry = take_trace_entry();
  if (device.type == kCudaType) {
    const bool is_traced = entry.action == TraceEntry::Action::out_of_memory;
    send_with_stack(wire::CacheExhausted{device.index, uint64_t(bytes), is_traced, entry.address});
  }
  on_out_of_memory();
  real_report_failure(bytes, allocated, reserved, device);
}

// The back end cudaMallocAsync reports nothing, and leaves the caching to the driver.
int malloc_async(void** data, size_t bytes, void* stream) {
  int device = 0;
  const bool knows_device = get_device(&device) == 0;
  const int error = real_malloc_async(data, bytes, stream);
  if (knows_device && error == 0 && *data) {
    send_block({.device = device, .address = id_of(*data), .bytes = bytes, .stream = id_of(stream)});
  } else if (knows_device && error == kCudaOutOfMemory) {
    on_out_of_memory();
    send_with_stack(wire::CacheExhausted{.device = device, .bytes = bytes, .may_be_retried = true});
  }
  return error;
}

int free_async(void* data, void* stream) {
  send(wire::CacheFreed{wire::kAnyDevice, id_of(data)});
  return real_free_async(data, stream);
}

constexpr Hook kReportHooks[] = {
    Hook::of<real_report_block, report_block>("_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"),
    Hook::of<real_report_failure, report_failure>("_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE")};
constexpr Hook kAsyncHooks[] = {Hook::of<real_malloc_async, malloc_async>("cudaMallocAsync"),
                                Hook::of<real_free_async, free_async>("cudaFreeAsync")};
constinit imports::Interception report_calls(kReportHooks);
constinit imports::Interception async_calls(kAsyncHooks);

void consider_allocator(const imports::LoadedModule& module) {
  report_calls.consider(module);
  if (async_calls.consider(module) == imports::Interception::Role::library &&
      !module.find("cudaGetDevice", get_device))
    async_calls.give_up();
}

/// Other libraries call the same functions, so only libc10_cuda's calls are rebound.
void apply_to_allocator(const imports::LoadedModule& module) {
  if (!module.find("_ZN3c104cuda20CUDACachingAllocator9allocatorE")) return;
  async_calls.apply(module);
  if (!report_calls.is_imported_by(module)) return;
  report_calls.apply(module);
  follow_trace(module);
}

MEMTALLY_ADAPTER kCudaBlockAdapter{consider_allocator, apply_to_allocator};

}  // namespace
}  // namespace memtally::probe::torch
