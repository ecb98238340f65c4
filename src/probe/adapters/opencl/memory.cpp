// Buffers, images, pipes and shared virtual memory.
#include <algorithm>
#include <atomic>
#include <tuple>

#include "probe/adapters/opencl/layer.hpp"

namespace memtally::probe::opencl {
namespace {

/// Below this, a driver's own records cannot be told from a buffer's backing store.
constexpr size_t kMinBackingBytes = 1024;

constinit std::atomic<size_t> smallest_buffer_bytes = SIZE_MAX;

void note_buffer_size(size_t bytes) {
  size_t smallest = smallest_buffer_bytes;
  while (bytes < smallest && !smallest_buffer_bytes.compare_exchange_weak(smallest, bytes)) {
  }
}

/// Queued commands and sub-buffers keep a released buffer alive, so only the driver knows when it ends.
void CL_CALLBACK on_memory_destroyed(cl_mem memory, void* /*unused*/) {
  const uint64_t now_ns = monotonic_ns();
  send(wire::DeviceFreed{kApi, wire::BlockName::handle, id_of(memory), now_ns, now_ns});
}

/// Calls `create`, which returns null if it fails, and describes the attempt.
template <class Create>
auto attempt(cl_context context, size_t bytes, wire::DeviceAllocated& event, Create create) {
  const DeviceCall marks_backing(std::max(bytes, kMinBackingBytes));
  const uint64_t begin_ns = monotonic_ns();
  const auto block = create();
  const uint64_t end_ns = monotonic_ns();
  event = {.api = kApi,
           .device = id_of(device_of(context)),
           .id = id_of(block),
           .bytes = bytes,
           .begin_ns = begin_ns,
           .end_ns = end_ns,
           .failed = !block};
  return block;
}

/// Any other error is a mistake in the call's arguments, and says nothing about memory.
bool is_out_of_memory(cl_int status, size_t bytes) {
  return status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_RESOURCES ||
         status == CL_OUT_OF_HOST_MEMORY || (status == CL_INVALID_BUFFER_SIZE && bytes != 0);
}

/// `bytes` is 0 where only the driver can work it out. The last argument is the place for the error.
template <auto kSlot>
cl_mem create_memory(size_t bytes, cl_context context, auto... arguments) {
  std::tuple call(context, arguments...);
  cl_int*& status = std::get<sizeof...(arguments)>(call);
  cl_int spare_status = CL_SUCCESS;
  if (!status) status = &spare_status;
  wire::DeviceAllocated event;
  cl_mem memory = attempt(context, bytes, event, [&] { return std::apply(target.*kSlot, call); });
  if (event.device == 0) return memory;
  if (!memory) {
    if (is_out_of_memory(*status, bytes)) send_with_stack(event);
    return nullptr;
  }
  // An image that is laid over a buffer owns no bytes.
  if (ask<cl_mem>(target.clGetMemObjectInfo, memory, CL_MEM_ASSOCIATED_MEMOBJECT)) return memory;

  const auto flags = ask<cl_mem_flags>(target.clGetMemObjectInfo, memory, CL_MEM_FLAGS);
  event.name = wire::BlockName::handle;
  event.memory = flags & CL_MEM_USE_HOST_PTR ? wire::DeviceMemory::borrowed : wire::DeviceMemory::device;
  if (bytes == 0) event.bytes = ask<size_t>(target.clGetMemObjectInfo, memory, CL_MEM_SIZE);
  note_buffer_size(event.bytes);
  send_with_stack(event);
  if (records_commands && flags & CL_MEM_COPY_HOST_PTR)
    send_with_stack(wire::DeviceEnqueued{
        .api = kApi, .device = event.device, .work = wire::DeviceWork::upload, .bytes = event.bytes});

  const ScopedIgnoreAllocations ignored;
  if (target.clSetMemObjectDestructorCallback(memory, on_memory_destroyed, nullptr) != CL_SUCCESS) {
    send(wire::DeviceApiState{
        kApi, wire::DeviceApiState::State::partial,
        "The OpenCL driver would not say when some buffers end. They are shown as leaked."});
  }
  return memory;
}

template <auto kSlot>
void hook_creation_of_unknown_size() {
  ours.*kSlot = [](cl_context context, auto... arguments) {
    return create_memory<kSlot>(0, context, arguments...);
  };
}

void report_svm_free(const void* address, uint64_t begin_ns) {
  send(wire::DeviceFreed{kApi, wire::BlockName::address, id_of(address), begin_ns, begin_ns});
}

}  // namespace

size_t least_backing_bytes() { return std::max(smallest_buffer_bytes.load(), kMinBackingBytes); }

void hook_memory() {
  ours.clCreateBuffer = [](cl_context context, cl_mem_flags flags, size_t bytes, void* host, cl_int* error) {
    return create_memory<&Table::clCreateBuffer>(bytes, context, flags, bytes, host, error);
  };
  ours.clCreateBufferWithProperties = [](cl_context context, const cl_mem_properties* list,
                                         cl_mem_flags flags, size_t bytes, void* host, cl_int* error) {
    return create_memory<&Table::clCreateBufferWithProperties>(bytes, context, list, flags, bytes, host,
                                                               error);
  };
  hook_creation_of_unknown_size<&Table::clCreateImage>();
  hook_creation_of_unknown_size<&Table::clCreateImageWithProperties>();
  hook_creation_of_unknown_size<&Table::clCreateImage2D>();
  hook_creation_of_unknown_size<&Table::clCreateImage3D>();
  hook_creation_of_unknown_size<&Table::clCreatePipe>();

  ours.clSVMAlloc = [](cl_context context, cl_svm_mem_flags flags, size_t bytes, cl_uint alignment) {
    wire::DeviceAllocated event;
    void* const address =
        attempt(context, bytes, event, [&] { return target.clSVMAlloc(context, flags, bytes, alignment); });
    // It gives no error code, but a request for nothing is surely not short of memory.
    if (event.device != 0 && bytes != 0) send_with_stack(event);
    return address;
  };
  ours.clSVMFree = [](cl_context context, void* address) {
    report_svm_free(address, monotonic_ns());
    target.clSVMFree(context, address);
  };
  ours.clEnqueueSVMFree = [](cl_command_queue queue, cl_uint count, void** addresses, auto free_them,
                             auto... rest) {
    const uint64_t begin_ns = monotonic_ns();
    const cl_int status = target.clEnqueueSVMFree(queue, count, addresses, free_them, rest...);
    // The program's own function calls clSVMFree.
    if (status == CL_SUCCESS && !free_them)
      for (cl_uint i = 0; i < count; ++i) report_svm_free(addresses[i], begin_ns);
    return status;
  };
}

}  // namespace memtally::probe::opencl
