// Kernels, copies, fills and mappings: counted when they are enqueued, and timed when they complete.
#include <atomic>
#include <cstdlib>
#include <cstring>

#include "probe/adapters/opencl/layer.hpp"

namespace memtally::probe::opencl {
namespace {

using Work = wire::DeviceWork;

/// What a command's arguments say about it.
struct Described {
  Work work{};
  uint64_t bytes = 0;
  cl_kernel kernel = nullptr;
  const void* source = nullptr;
  const void* destination = nullptr;
};

constinit std::atomic<int64_t> awaited_commands = 0;
constinit std::atomic<uint32_t> awaiting_image = 0;

void CL_CALLBACK on_command_complete(cl_event event, cl_int status, void* /*unused*/) {
  wire::DeviceCompleted times{id_of(event)};
  if (status == CL_COMPLETE) {
    times.queued = ask<cl_ulong>(target.clGetEventProfilingInfo, event, CL_PROFILING_COMMAND_QUEUED);
    times.start = ask<cl_ulong>(target.clGetEventProfilingInfo, event, CL_PROFILING_COMMAND_START);
    times.end = ask<cl_ulong>(target.clGetEventProfilingInfo, event, CL_PROFILING_COMMAND_END);
  }
  // Sent first: once it is released, the event's handle can name another command.
  send(times);
  target.clReleaseEvent(event);
  --awaited_commands;
}

/// Takes over one reference to `event`.
void time_when_complete(cl_event event) {
  const ScopedIgnoreAllocations ignored;
  // Registered this late, it runs before the driver's own exit handlers.
  static constinit std::atomic<bool> registered = false;
  if (!registered.load() && !registered.exchange(true)) {
    awaiting_image = image_number();
    std::atexit(await_callbacks);
  }
  ++awaited_commands;
  const cl_int status = target.clSetEventCallback(event, CL_COMPLETE, on_command_complete, nullptr);
  if (status != CL_SUCCESS) on_command_complete(event, status, nullptr);
}

void report_command(cl_command_queue queue, cl_event event, const Described& command, uint64_t begin_ns) {
  const uint64_t end_ns = monotonic_ns();
  size_t room = 1;
  if (command.kernel) target.clGetKernelInfo(command.kernel, CL_KERNEL_FUNCTION_NAME, 0, nullptr, &room);
  if (room == 0 || room > wire::kMaxTextBytes) room = 1;
  char* const name = static_cast<char*>(__builtin_alloca(room));
  name[0] = '\0';
  if (room > 1) target.clGetKernelInfo(command.kernel, CL_KERNEL_FUNCTION_NAME, room, name, nullptr);
  send_with_stack(
      wire::DeviceEnqueued{kApi,
                           id_of(ask<cl_device_id>(target.clGetCommandQueueInfo, queue, CL_QUEUE_DEVICE)),
                           id_of(queue),
                           id_of(event),
                           command.work,
                           command.bytes,
                           begin_ns,
                           end_ns,
                           {name, strnlen(name, room)},
                           id_of(command.source),
                           id_of(command.destination)});
}

/// A driver that allocates lazily runs out of memory here, not when the buffer is created.
void report_late_failure(cl_command_queue queue, uint64_t bytes, uint64_t begin_ns) {
  send_with_stack(wire::DeviceAllocated{
      .api = kApi,
      .device = id_of(ask<cl_device_id>(target.clGetCommandQueueInfo, queue, CL_QUEUE_DEVICE)),
      .bytes = bytes,
      .begin_ns = begin_ns,
      .end_ns = monotonic_ns(),
      .failed = true});
}

/// Passes `argument` on, unless it is a null pointer of the spare's type: a result that the program did not
/// ask for and that we need. Either way `used` is left pointing at where that result goes.
template <class Argument, class Result>
Argument or_spare(Argument argument, Result*& used) {
  if constexpr (std::is_same_v<Argument, Result*>) {
    if (argument) used = argument;
    return used;
  } else {
    return argument;
  }
}

/// `Describe` takes the arguments after the queue. It is called only once the driver has found them valid.
template <auto kSlot, class Describe>
void hook_enqueue(Describe /*describe*/) {
  ours.*kSlot = [](cl_command_queue queue, auto... arguments) {
    if (!is_recording()) return (target.*kSlot)(queue, arguments...);
    cl_event spare_event = nullptr;
    cl_event* event = records_commands ? &spare_event : nullptr;
    cl_int spare_status = CL_SUCCESS;
    cl_int* status = &spare_status;

    const uint64_t begin_ns = monotonic_ns();
    const auto result = [&] {
      const DeviceCall marks_backing(least_backing_bytes());
      return (target.*kSlot)(queue, or_spare(or_spare(arguments, event), status)...);
    }();
    if constexpr (std::is_integral_v<decltype(result)>) *status = result;

    if (*status == CL_SUCCESS && records_commands) {
      if (event != &spare_event) target.clRetainEvent(*event);
      report_command(queue, *event, Describe{}(arguments...), begin_ns);
      time_when_complete(*event);
    } else if (*status == CL_MEM_OBJECT_ALLOCATION_FAILURE) {
      report_late_failure(queue, Describe{}(arguments...).bytes, begin_ns);
    }
    return result;
  };
}

using Extent = const size_t*;

uint64_t volume(Extent region) { return region[0] * region[1] * region[2]; }

uint64_t image_bytes(cl_mem image, Extent region) {
  return volume(region) * ask<size_t>(target.clGetImageInfo, image, CL_IMAGE_ELEMENT_SIZE);
}

/// Uploads and downloads take the same arguments.
template <Work kWork, auto kBuffer, auto kRectangle, auto kImage>
void hook_transfers() {
  hook_enqueue<kBuffer>([](cl_mem, cl_bool, size_t, size_t bytes, auto...) {
    return Described{kWork, bytes};
  });
  hook_enqueue<kRectangle>([](cl_mem, cl_bool, Extent, Extent, Extent region, auto...) {
    return Described{kWork, volume(region)};
  });
  hook_enqueue<kImage>([](cl_mem image, cl_bool, Extent, Extent region, auto...) {
    return Described{kWork, image_bytes(image, region)};
  });
}

void hook_copies() {
  hook_enqueue<&Table::clEnqueueCopyBuffer>([](cl_mem, cl_mem, size_t, size_t, size_t bytes, auto...) {
    return Described{Work::copy, bytes};
  });
  hook_enqueue<&Table::clEnqueueCopyBufferRect>([](cl_mem, cl_mem, Extent, Extent, Extent region, auto...) {
    return Described{Work::copy, volume(region)};
  });
  hook_enqueue<&Table::clEnqueueCopyImage>([](cl_mem image, cl_mem, Extent, Extent, Extent region, auto...) {
    return Described{Work::copy, image_bytes(image, region)};
  });
  hook_enqueue<&Table::clEnqueueCopyImageToBuffer>([](cl_mem image, cl_mem, Extent, Extent region, auto...) {
    return Described{Work::copy, image_bytes(image, region)};
  });
  hook_enqueue<&Table::clEnqueueCopyBufferToImage>(
      [](cl_mem, cl_mem image, size_t, Extent, Extent region, auto...) {
        return Described{Work::copy, image_bytes(image, region)};
      });
  hook_enqueue<&Table::clEnqueueSVMMemcpy>(
      [](cl_bool, void* destination, const void* source, size_t bytes, auto...) {
        return Described{Work::copy, bytes, nullptr, source, destination};
      });
}

void hook_fills() {
  hook_enqueue<&Table::clEnqueueFillBuffer>([](cl_mem, const void*, size_t, size_t, size_t bytes, auto...) {
    return Described{Work::fill, bytes};
  });
  hook_enqueue<&Table::clEnqueueFillImage>([](cl_mem image, const void*, Extent, Extent region, auto...) {
    return Described{Work::fill, image_bytes(image, region)};
  });
  hook_enqueue<&Table::clEnqueueSVMMemFill>([](void*, const void*, size_t, size_t bytes, auto...) {
    return Described{Work::fill, bytes};
  });
}

void hook_mappings() {
  hook_enqueue<&Table::clEnqueueMapBuffer>([](cl_mem, cl_bool, cl_map_flags, size_t, size_t bytes, auto...) {
    return Described{Work::map, bytes};
  });
  hook_enqueue<&Table::clEnqueueMapImage>(
      [](cl_mem image, cl_bool, cl_map_flags, Extent, Extent region, auto...) {
        return Described{Work::map, image_bytes(image, region)};
      });
  hook_enqueue<&Table::clEnqueueSVMMap>([](cl_bool, cl_map_flags, void*, size_t bytes, auto...) {
    return Described{Work::map, bytes};
  });
  const auto placement = [](auto...) { return Described{Work::placement}; };
  hook_enqueue<&Table::clEnqueueUnmapMemObject>(placement);
  hook_enqueue<&Table::clEnqueueSVMUnmap>(placement);
  hook_enqueue<&Table::clEnqueueMigrateMemObjects>(placement);
  hook_enqueue<&Table::clEnqueueSVMMigrateMem>(placement);
}

}  // namespace

void await_callbacks() {
  constexpr uint64_t kPatienceNs = 200'000'000;
  constexpr timespec kPause{0, 200'000};
  if (awaiting_image != image_number()) return;
  const uint64_t deadline_ns = monotonic_ns() + kPatienceNs;
  while (awaited_commands > 0 && monotonic_ns() < deadline_ns) nanosleep(&kPause, nullptr);
}

void hook_commands() {
  const auto launch = [](cl_kernel kernel, auto...) { return Described{Work::kernel, 0, kernel}; };
  hook_enqueue<&Table::clEnqueueNDRangeKernel>(launch);
  hook_enqueue<&Table::clEnqueueTask>(launch);
  hook_enqueue<&Table::clEnqueueNativeKernel>([](auto...) { return Described{Work::kernel}; });
  hook_transfers<Work::upload, &Table::clEnqueueWriteBuffer, &Table::clEnqueueWriteBufferRect,
                 &Table::clEnqueueWriteImage>();
  hook_transfers<Work::download, &Table::clEnqueueReadBuffer, &Table::clEnqueueReadBufferRect,
                 &Table::clEnqueueReadImage>();
  hook_copies();
  hook_fills();
  hook_mappings();
}

}  // namespace memtally::probe::opencl
