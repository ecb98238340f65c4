// DeviceTracker: kernels, copies and fills. OpenCL's are counted when enqueued and timed when complete.
// CUDA's come whole in the driver's records, and get their stacks from the calls that caused them.
#include <algorithm>
#include <utility>

#include "collect/device/device_tracker.hpp"
#include "collect/stacks/stack_table.hpp"

namespace memtally::collect {
namespace {

constexpr size_t kMaxEnqueuedCommands = size_t{1} << 20;
/// A graph launch is answered many times, so a call stays until this many later ones have pushed it out.
constexpr size_t kRememberedDeviceCalls = size_t{1} << 19;
constexpr size_t kMaxKernelIds = size_t{1} << 18;
constexpr std::string_view kUnnamedKernel = "[unnamed kernel]";

DeviceEvent::Kind counted_as(wire::DeviceWork work) {
  switch (work) {
    case wire::DeviceWork::kernel:
      return DeviceEvent::Kind::operation;
    case wire::DeviceWork::upload:
      return DeviceEvent::Kind::upload;
    case wire::DeviceWork::download:
      return DeviceEvent::Kind::download;
    case wire::DeviceWork::copy:
      return DeviceEvent::Kind::device_copy;
    case wire::DeviceWork::fill:
      return DeviceEvent::Kind::zero_fill;
    default:
      return DeviceEvent::Kind::map;
  }
}

}  // namespace

void DeviceTracker::on_enqueued(const wire::DeviceEnqueued& enqueued, const DeviceClient& client) {
  const auto index = driver_device(enqueued.api, enqueued.device);
  if (!index) return;
  Command command{*index, enqueued.queue, enqueued.work, enqueued.bytes, kernel_name(enqueued.kernel),
                  client};
  if (enqueued.source != 0) {
    const bool from_device = blocks_.holds(enqueued.api, enqueued.source);
    if (from_device != blocks_.holds(enqueued.api, enqueued.destination))
      command.work = from_device ? wire::DeviceWork::download : wire::DeviceWork::upload;
  }
  count(command);
  if (enqueued.id == 0) return;
  ++devices_[*index].untimed;
  if (enqueued_.size() < kMaxEnqueuedCommands)
    enqueued_[enqueued.id] = {command, enqueued.begin_ns, enqueued.end_ns};
}

void DeviceTracker::on_completed(const wire::DeviceCompleted& completed) {
  const auto node = enqueued_.extract(completed.id);
  if (!node || completed.end == 0 || completed.end < completed.start) return;
  const Enqueued& enqueued = node.mapped();
  Device& device = devices_[enqueued.command.device];
  --device.untimed;
  // The command was queued during the call. Moving the offset only as far as that demands follows any drift,
  // and keeps the commands of one queue from overlapping.
  const uint64_t queued = completed.queued != 0 ? completed.queued : completed.start;
  const uint64_t queued_ns =
      std::min(std::max(queued + device.clock_offset, enqueued.begin_ns), enqueued.end_ns);
  device.clock_offset = queued_ns - queued;
  if (enqueued.command.work == wire::DeviceWork::kernel)
    device.kernels_busy.add(completed.start, completed.end);
  time(enqueued.command, completed.start + device.clock_offset, completed.end - completed.start);
}

void DeviceTracker::on_called(const wire::DeviceCalled& called, const DeviceClient& client) {
  if (const auto earlier = calls_.extract(called.correlation)) settle(earlier.mapped());
  if (called.withdrawn) return;
  if (call_order_.size() == kRememberedDeviceCalls) {
    calls_.erase(call_order_.front());
    call_order_.pop_front();
  }
  calls_[called.correlation] = {client, called.launches};
  call_order_.push_back(called.correlation);
  ++(called.launches ? unanswered_launches_ : unanswered_others_);
}

void DeviceTracker::settle(Call& call) {
  if (!std::exchange(call.answered, true)) --(call.launches ? unanswered_launches_ : unanswered_others_);
}

void DeviceTracker::on_activity(const wire::DeviceActivity& activity) {
  const auto index = driver_device(activity.api, activity.device);
  if (!index) return;
  Command command{*index, activity.queue, activity.work, activity.bytes,
                  kernel_name(activity.kernel, activity.kernel_id)};
  if (const auto call = calls_.find(activity.correlation); call != calls_.end()) {
    command.client = call->second.client;
    settle(call->second);
  } else {
    command.client.stack = stacks_.with_marker(base::StackId::empty, capture::kUnknownMarker);
  }
  if (const auto maker = activity.node != 0 ? graph_nodes_.maker_of(activity.node) : std::nullopt) {
    command.client.stack = maker->stack;
    if (!maker->operation.empty()) command.client.operation = maker->operation;
  }
  count(command, activity.count);
  if (activity.begin_ns == 0 || activity.end_ns < activity.begin_ns) {
    devices_[*index].untimed += activity.count;
  } else {
    if (command.work == wire::DeviceWork::kernel)
      devices_[*index].kernels_busy.add(activity.begin_ns, activity.end_ns);
    time(command, activity.begin_ns, activity.end_ns - activity.begin_ns);
  }
}

/// The result no longer points into the message.
std::string_view DeviceTracker::kernel_name(std::string_view sent, uint64_t id) {
  if (sent.empty()) {
    const auto known = kernel_names_.find(id);
    return id == 0 ? kUnnamedKernel : known != kernel_names_.end() ? known->second : kOtherNames;
  }
  const std::string_view shown = kept(sent, true);
  if (id != 0 && kernel_names_.size() < kMaxKernelIds) kernel_names_[id] = shown;
  return shown;
}

/// Also ends a kernel's stack in its name.
void DeviceTracker::count(Command& command, uint64_t times) {
  if (command.work == wire::DeviceWork::kernel) {
    command.client.stack = stacks_.with_marker(command.client.stack, command.kernel);
  } else {
    command.kernel = {};
  }
  devices_[command.device].untimed_bytes[command.work] += command.bytes;
  if (command.work < wire::DeviceWork::placement)
    devices_[command.device].stats.add({counted_as(command.work), 0, command.bytes, command.kernel},
                                       command.client, times);
}

void DeviceTracker::time(const Command& command, uint64_t begin_ns, uint64_t duration_ns) {
  devices_[command.device].stats.add({counted_as(command.work), duration_ns, 0, command.kernel},
                                     command.client, 0);
  devices_[command.device].untimed_bytes[command.work] -= command.bytes;
  keep_span(command, begin_ns, duration_ns);
}

void DeviceTracker::keep_span(const Command& command, uint64_t begin_ns, uint64_t duration_ns) {
  spans_.offer({begin_ns, duration_ns, command.queue, command.bytes, command.kernel,
                static_cast<uint32_t>(command.device), command.work});
}

}  // namespace memtally::collect
