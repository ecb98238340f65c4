// Turns profiling on for every queue, and hides that from a program that did not ask for it.
#include <algorithm>
#include <array>
#include <atomic>

#include "probe/adapters/opencl/layer.hpp"

namespace memtally::probe::opencl {
namespace {

/// What we did to the properties that the program gave.
enum class Edit : uint8_t { none, set_bit, appended_pair, made_list };

/// By handle, without locks. An entry outlives its queue, since the queue's events can too, and is
/// overwritten when a new queue gets the same handle.
class EditedQueues {
 public:
  bool has_room() const { return count_ < kCapacity / 2; }
  bool empty() const { return count_ == 0; }

  Edit edit_of(cl_command_queue queue) const {
    const size_t slot = slot_of(queue);
    return queue && queues_[slot] == queue ? edits_[slot].load() : Edit::none;
  }

  void remember(cl_command_queue queue, Edit edit) {
    size_t slot = slot_of(queue);
    for (; queues_[slot] != queue; slot = slot_of(queue)) {
      if (edit == Edit::none) return;
      cl_command_queue vacant = nullptr;
      count_ += queues_[slot].compare_exchange_strong(vacant, queue);
    }
    edits_[slot] = edit;
  }

 private:
  static constexpr size_t kCapacity = 16381;  // A prime, which spreads aligned handles.

  size_t slot_of(cl_command_queue queue) const {
    size_t slot = id_of(queue) % kCapacity;
    while (queues_[slot] && queues_[slot] != queue) slot = (slot + 1) % kCapacity;
    return slot;
  }

  std::array<std::atomic<cl_command_queue>, kCapacity> queues_{};
  std::array<std::atomic<Edit>, kCapacity> edits_{};
  std::atomic<size_t> count_ = 0;
};

constinit EditedQueues edited_queues;

using PropertyList = std::array<cl_queue_properties, 64>;

/// Copies `list` with profiling turned on, unless that is needless or unsafe.
Edit add_profiling(const cl_queue_properties* list, PropertyList& copy) {
  Edit edit = list ? Edit::appended_pair : Edit::made_list;
  size_t size = 0;
  for (; list && list[size] != 0; size += 2) {
    if (size + 5 > copy.size()) return Edit::none;
    copy[size] = list[size];
    copy[size + 1] = list[size + 1];
    if (list[size] != CL_QUEUE_PROPERTIES) continue;
    if (list[size + 1] & (CL_QUEUE_PROFILING_ENABLE | CL_QUEUE_ON_DEVICE)) return Edit::none;
    copy[size + 1] |= CL_QUEUE_PROFILING_ENABLE;
    edit = Edit::set_bit;
  }
  if (edit != Edit::set_bit) {
    copy[size] = CL_QUEUE_PROPERTIES;
    copy[size + 1] = CL_QUEUE_PROFILING_ENABLE;
  }
  return edit;
}

/// `create(true)` makes the queue with profiling. If that fails, the program's own request decides.
template <class Create>
cl_command_queue create_queue(cl_device_id device, Edit edit, Create create) {
  const uint64_t begin_ns = monotonic_ns();
  cl_command_queue queue =
      records_commands && edit != Edit::none && edited_queues.has_room() ? create(true) : nullptr;
  if (!queue) {
    edit = Edit::none;
    queue = create(false);
  }
  if (!queue) return nullptr;
  edited_queues.remember(queue, edit);
  report_startup(device, begin_ns);
  return queue;
}

cl_command_queue create_queue_from_list(decltype(Table::clCreateCommandQueueWithProperties) create,
                                        cl_context context, cl_device_id device,
                                        const cl_queue_properties* list, cl_int* error) {
  PropertyList copy{};
  return create_queue(device, add_profiling(list, copy), [&](bool edited) {
    return create(context, device, edited ? copy.data() : list, error);
  });
}

cl_int answer_property_list(cl_command_queue queue, Edit edit, size_t room, void* out, size_t* bytes_out) {
  PropertyList list{};
  size_t bytes = 0;
  const cl_int status =
      target.clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES_ARRAY, sizeof list, list.data(), &bytes);
  if (status != CL_SUCCESS) return status;
  for (size_t key = 0; key < list.size(); key += 2) {
    if (list[key] != CL_QUEUE_PROPERTIES) continue;
    list[key + 1] &= ~cl_queue_properties{CL_QUEUE_PROFILING_ENABLE};
    if (edit != Edit::appended_pair) break;
    std::copy(list.begin() + key + 2, list.end(), list.begin() + key);
    bytes -= 2 * sizeof list[0];
    break;
  }
  return answer(list.data(), edit == Edit::made_list ? 0 : bytes, room, out, bytes_out);
}

cl_int get_queue_info(cl_command_queue queue, cl_command_queue_info name, size_t room, void* out,
                      size_t* bytes_out) {
  const Edit edit = edited_queues.edit_of(queue);
  if (edit != Edit::none && name == CL_QUEUE_PROPERTIES_ARRAY)
    return answer_property_list(queue, edit, room, out, bytes_out);
  const cl_int status = target.clGetCommandQueueInfo(queue, name, room, out, bytes_out);
  if (edit != Edit::none && name == CL_QUEUE_PROPERTIES && status == CL_SUCCESS && out)
    *static_cast<cl_command_queue_properties*>(out) &=
        ~cl_command_queue_properties{CL_QUEUE_PROFILING_ENABLE};
  return status;
}

}  // namespace

cl_command_queue create_queue_khr(cl_context context, cl_device_id device, const cl_queue_properties* list,
                                  cl_int* error) {
  void* const create = target.clGetExtensionFunctionAddressForPlatform(
      ask<cl_platform_id>(target.clGetDeviceInfo, device, CL_DEVICE_PLATFORM), kCreateQueueKhr);
  if (!create) {
    if (error) *error = CL_INVALID_DEVICE;
    return nullptr;
  }
  return create_queue_from_list(reinterpret_cast<decltype(&create_queue_khr)>(create), context, device, list,
                                error);
}

void hook_queues() {
  ours.clCreateCommandQueue = [](cl_context context, cl_device_id device, cl_command_queue_properties bits,
                                 cl_int* error) {
    return create_queue(device, bits & CL_QUEUE_PROFILING_ENABLE ? Edit::none : Edit::set_bit,
                        [&](bool edited) {
                          return target.clCreateCommandQueue(
                              context, device, edited ? bits | CL_QUEUE_PROFILING_ENABLE : bits, error);
                        });
  };
  ours.clCreateCommandQueueWithProperties = [](auto... arguments) {
    return create_queue_from_list(target.clCreateCommandQueueWithProperties, arguments...);
  };
  ours.clSetCommandQueueProperty = [](cl_command_queue queue, cl_command_queue_properties bits,
                                      cl_bool enable, cl_command_queue_properties* old_bits) {
    const cl_int status = target.clSetCommandQueueProperty(queue, bits, enable, old_bits);
    if (status != CL_SUCCESS || edited_queues.edit_of(queue) == Edit::none) return status;
    if (old_bits) *old_bits &= ~cl_command_queue_properties{CL_QUEUE_PROFILING_ENABLE};
    if (bits & CL_QUEUE_PROFILING_ENABLE) edited_queues.remember(queue, Edit::none);
    return status;
  };
  ours.clGetCommandQueueInfo = get_queue_info;
  ours.clGetEventProfilingInfo = [](cl_event event, auto... arguments) {
    const bool hidden =
        !edited_queues.empty() && edited_queues.edit_of(ask<cl_command_queue>(
                                      target.clGetEventInfo, event, CL_EVENT_COMMAND_QUEUE)) != Edit::none;
    return hidden ? CL_PROFILING_INFO_NOT_AVAILABLE : target.clGetEventProfilingInfo(event, arguments...);
  };
}

}  // namespace memtally::probe::opencl
