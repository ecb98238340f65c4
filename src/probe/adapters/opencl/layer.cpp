// The layer's entry points, and the calls that count as start-up.
#include "probe/adapters/opencl/layer.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdio>
#include <cstring>
#include <string_view>

#include "probe/runtime/device_options.hpp"

namespace memtally::probe::opencl {

constinit Table target{};
constinit Table ours{};
constinit bool records_commands = true;

namespace {

// From cl_layer.h, whose newer editions declare the entry points with types that older ones lack.
constexpr cl_uint kLayerApiVersionQuery = 0x4240;
constexpr cl_uint kLayerNameQuery = 0x4241;
constexpr cl_uint kLayerApiVersion = 100;

using Slots = std::array<void*, sizeof(Table) / sizeof(void*)>;
using State = wire::DeviceApiState::State;

template <auto kSlot>
void hook_discovery() {
  ours.*kSlot = [](auto... arguments) {
    const uint64_t begin_ns = monotonic_ns();
    const cl_int status = (target.*kSlot)(arguments...);
    report_startup(nullptr, begin_ns);
    return status;
  };
}

template <auto kSlot>
void hook_context_creation() {
  ours.*kSlot = [](auto... arguments) {
    const uint64_t begin_ns = monotonic_ns();
    cl_context context = (target.*kSlot)(arguments...);
    report_startup(context ? device_of(context) : nullptr, begin_ns);
    return context;
  };
}

cl_device_id builder_of(cl_context context) { return device_of(context); }
cl_device_id builder_of(cl_program program) {
  return device_of(ask<cl_context>(target.clGetProgramInfo, program, CL_PROGRAM_CONTEXT));
}

template <auto kSlot>
void hook_build() {
  ours.*kSlot = [](auto program_or_context, auto... arguments) {
    // Asked first, since the program may release its handle in the build's callback.
    cl_device_id device = builder_of(program_or_context);
    const uint64_t begin_ns = monotonic_ns();
    const auto result = (target.*kSlot)(program_or_context, arguments...);
    report_startup(device, begin_ns, true);
    return result;
  };
}

/// An extension's function has no slot, so its calls pass the layer by.
void* hand_out_extension(const char* name, void* function) {
  if (!function || !name) return function;
  const std::string_view asked = name;
  if (asked == kCreateQueueKhr) return reinterpret_cast<void*>(&create_queue_khr);
  const bool allocates = asked.find("Alloc") != asked.npos && !asked.starts_with("clGet");
  if (allocates || asked.starts_with("clEnqueueCommandBuffer") || asked.starts_with("clEnqueueMem") ||
      asked.starts_with("clCreateBuffer")) {
    char text[256];
    std::snprintf(
        text, sizeof text,
        "The program asked for the OpenCL extension function %.80s. Its calls, if any, are not recorded.",
        name);
    send(wire::DeviceApiState{kApi, State::partial, text});
  }
  return function;
}

void hook_startup() {
  hook_discovery<&Table::clGetPlatformIDs>();
  hook_discovery<&Table::clGetDeviceIDs>();
  hook_context_creation<&Table::clCreateContext>();
  hook_context_creation<&Table::clCreateContextFromType>();
  hook_build<&Table::clBuildProgram>();
  hook_build<&Table::clCompileProgram>();
  hook_build<&Table::clLinkProgram>();
  ours.clGetExtensionFunctionAddress = [](const char* name) {
    return hand_out_extension(name, target.clGetExtensionFunctionAddress(name));
  };
  ours.clGetExtensionFunctionAddressForPlatform = [](cl_platform_id platform, const char* name) {
    return hand_out_extension(name, target.clGetExtensionFunctionAddressForPlatform(platform, name));
  };
}

/// A program may close the loader while the driver still has our callbacks to run, and those call `target`.
/// The loader also starts its layers only once if it stays loaded, however often it is opened.
void keep_loaded(const void* code) {
  const ScopedIgnoreAllocations ignored;
  Dl_info module{};
  if (dladdr(code, &module) == 0) return;
  // It fails for the program itself, which is never unloaded. The program must not find that error.
  if (!dlopen(module.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE)) dlerror();
}

cl_int start_layer(const void* loader, cl_uint offered, const Table* next, cl_uint* used,
                   const Table** layer) {
  if (!next || !used || !layer) return CL_INVALID_VALUE;
  if (!is_recording()) return CL_INVALID_OPERATION;
  // A wheel can bring a second loader into the process. One set of functions cannot forward to two.
  static constinit std::atomic<bool> taken = false;
  if (taken.exchange(true)) {
    send(wire::DeviceApiState{
        kApi, State::partial,
        "A second copy of libOpenCL was started. Calls made through it are not recorded."});
    return CL_INVALID_OPERATION;
  }
  Slots slots{};
  const size_t count = std::min<size_t>(offered, slots.size());
  std::memcpy(slots.data(), next, count * sizeof(void*));
  target = std::bit_cast<Table>(slots);
  if (!target.clSetEventCallback || !target.clSetMemObjectDestructorCallback) {
    send(wire::DeviceApiState{kApi, State::failed, "its loader does not offer the functions of OpenCL 1.1"});
    return CL_INVALID_VALUE;
  }

  // These differ if there is another layer below this one.
  keep_loaded(loader);
  keep_loaded(reinterpret_cast<const void*>(target.clSetEventCallback));

  records_commands = wants_device_work();
  hook_startup();
  hook_queues();
  hook_memory();
  hook_commands();
  auto hooks = std::bit_cast<Slots>(ours);
  for (size_t slot = 0; slot < slots.size(); ++slot)
    if (!slots[slot]) hooks[slot] = nullptr;
  ours = std::bit_cast<Table>(hooks);

  *used = count;
  *layer = &ours;
  send(wire::DeviceApiState{kApi, records_commands ? State::started : State::started_without_work});
  return CL_SUCCESS;
}

}  // namespace

cl_int answer(const void* value, size_t bytes, size_t room, void* out, size_t* bytes_out) {
  if (out && room < bytes) return CL_INVALID_VALUE;
  if (out) std::memcpy(out, value, bytes);
  if (bytes_out) *bytes_out = bytes;
  return CL_SUCCESS;
}

cl_device_id device_of(cl_context context) {
  // A driver refuses to give a part of the list.
  cl_device_id devices[128];
  const cl_int status =
      target.clGetContextInfo(context, CL_CONTEXT_DEVICES, sizeof devices, devices, nullptr);
  return status == CL_SUCCESS ? devices[0] : nullptr;
}

void report_startup(cl_device_id device, uint64_t begin_ns, bool is_library) {
  const uint64_t time_ns = monotonic_ns() - begin_ns;
  if (device) {
    cl_device_id root = device;
    while (cl_device_id parent = ask<cl_device_id>(target.clGetDeviceInfo, root, CL_DEVICE_PARENT_DEVICE))
      root = parent;
    char name[512] = "";
    target.clGetDeviceInfo(root, CL_DEVICE_NAME, sizeof name - 1, name, nullptr);
    send(wire::DeviceNamed{kApi, id_of(device), id_of(root), name});
  }
  send(wire::DeviceStartup{kApi, device ? id_of(device) : wire::kNoDevice, time_ns, is_library});
}

MEMTALLY_HOOK cl_int clGetLayerInfo(cl_uint query, size_t room, void* out, size_t* bytes_out) {
  constexpr char kName[] = "memtally";
  if (query == kLayerApiVersionQuery)
    return answer(&kLayerApiVersion, sizeof kLayerApiVersion, room, out, bytes_out);
  if (query == kLayerNameQuery) return answer(kName, sizeof kName, room, out, bytes_out);
  return CL_INVALID_VALUE;
}

MEMTALLY_HOOK cl_int clInitLayer(cl_uint offered, const Table* next, cl_uint* used, const Table** layer) {
  return start_layer(__builtin_return_address(0), offered, next, used, layer);
}

/// Newer Khronos loaders skip a layer that lacks this one.
MEMTALLY_HOOK cl_int clInitLayerWithProperties(cl_uint offered, const Table* next, cl_uint* used,
                                               const Table** layer, const void* /*properties*/) {
  return start_layer(__builtin_return_address(0), offered, next, used, layer);
}

/// Khronos's loader calls this before it unloads the drivers.
MEMTALLY_HOOK cl_int clDeinitLayer() {
  await_callbacks();
  return CL_SUCCESS;
}

}  // namespace memtally::probe::opencl
