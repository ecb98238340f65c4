// The OpenCL loader layer: what its parts share.
//
// A layer sees a program however it reached libOpenCL, which preloaded wrappers do not. It asks the driver
// whatever it needs to know about a handle, and so remembers nothing but the queues that it altered.
#pragma once

#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_icd.h>

#include <cstdint>

#include "probe/runtime/emit.hpp"
#include "wire/device_events.hpp"

namespace memtally::probe::opencl {

constexpr wire::DeviceApi kApi = wire::DeviceApi::opencl;
using Table = cl_icd_dispatch;

/// The next layer or the driver. Our own calls go through it too.
extern Table target;
/// What the loader calls. A null slot passes through.
extern Table ours;

/// False if the user asked for memory alone.
extern bool records_commands;

void hook_commands();
void hook_memory();
void hook_queues();

/// clFinish can return before the last callback has run. The wait is bounded, since a cancelled command's
/// callback may never run.
void await_callbacks();

/// One fixed-size answer of a clGet*Info function, or zero.
template <class Value, class Getter, class Handle>
Value ask(Getter get, Handle handle, cl_uint name) {
  Value value{};
  // NOLINTNEXTLINE(bugprone-sizeof-expression): a handle is a pointer, and its size is meant.
  return get(handle, name, sizeof value, &value, nullptr) == CL_SUCCESS ? value : Value{};
}

/// Answers a clGet*Info call of the program's.
cl_int answer(const void* value, size_t bytes, size_t room, void* out, size_t* bytes_out);

/// The device that a context's memory is charged to: its first. Null if the context is not valid.
cl_device_id device_of(cl_context context);

/// Tells the collector a device's name, and that `begin_ns` until now went into starting it up.
void report_startup(cl_device_id device, uint64_t begin_ns, bool is_library = false);

/// The least host allocation inside an enqueue that could be a buffer's backing store.
size_t least_backing_bytes();

/// Stands in for clCreateCommandQueueWithPropertiesKHR, which has no slot.
cl_command_queue create_queue_khr(cl_context context, cl_device_id device, const cl_queue_properties* list,
                                  cl_int* error);
constexpr const char* kCreateQueueKhr = "clCreateCommandQueueWithPropertiesKHR";

}  // namespace memtally::probe::opencl
