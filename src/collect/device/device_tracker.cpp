#include "collect/device/device_tracker.hpp"

#include <absl/strings/ascii.h>

#include <algorithm>

#include "accounting/device_events.hpp"
#include "collect/annotations/operation_tracker.hpp"
#include "collect/stacks/stack_table.hpp"
#include "symbols/function_name.hpp"

namespace memtally::collect {
namespace {

constexpr size_t kMaxDevices = 256;
constexpr size_t kMaxDeviceHandles = 4096;
constexpr size_t kMaxDeviceNameBytes = size_t{16} << 20;
constexpr size_t kMaxRuntimeBlocks = size_t{1} << 22;
/// How long a runtime may take from the end of its own timer to its report.
constexpr uint64_t kAliasSlackNs = 1'000'000;

}  // namespace

DeviceTracker::DeviceTracker(StackTable& stacks, const OperationTracker& operations, NamedHeaps& heaps,
                             RunClock clock, DeviceOptions options)
    : stacks_(stacks),
      operations_(operations),
      heaps_(heaps),
      clock_(clock),
      coverage_(options),
      blocks_([this](const DeviceBlock& block) { on_block_end(block); }) {}

void DeviceTracker::on_event(const Event& event) {
  switch (event.kind) {
    case wire::RuntimeDeviceEvent::kKind:
      return on_runtime_event(event.as<wire::RuntimeDeviceEvent>(), event);
    case wire::RuntimeOperationCount::kKind: {
      const auto message = event.as<wire::RuntimeOperationCount>();
      if (const auto index = runtime_device(message.api, message.device))
        devices_[*index].stats.set_executed_op_count(message.count);
      return;
    }
    case wire::DeviceApiState::kKind:
      return coverage_.on_state(event.as<wire::DeviceApiState>());
    case wire::DeviceNamed::kKind:
      return on_named(event.as<wire::DeviceNamed>());
    case wire::DeviceStartup::kKind:
      return on_startup(event.as<wire::DeviceStartup>());
    case wire::DeviceAllocated::kKind:
      return on_allocated(placed(event.as<wire::DeviceAllocated>()), client_of(event));
    case wire::DeviceFreed::kKind:
      return on_freed(event.as<wire::DeviceFreed>());
    case wire::DeviceObjectChanged::kKind:
      return on_changed(event.as<wire::DeviceObjectChanged>(), event);
    case wire::DevicePoolSized::kKind:
      return on_pool_sized(event.as<wire::DevicePoolSized>());
    case wire::DeviceEnqueued::kKind:
      return on_enqueued(event.as<wire::DeviceEnqueued>(), client_of(event));
    case wire::DeviceCompleted::kKind:
      return on_completed(event.as<wire::DeviceCompleted>());
    case wire::DeviceCalled::kKind:
      return on_called(event.as<wire::DeviceCalled>(), client_of(event));
    case wire::DeviceActivity::kKind:
      return on_activity(event.as<wire::DeviceActivity>());
    case wire::DeviceRecordsDropped::kKind:
      dropped_records_ += event.as<wire::DeviceRecordsDropped>().count;
      return;
    default:
      return;  // From a newer library.
  }
}

bool DeviceTracker::has_room(size_t size, size_t limit) {
  lost_events_ += size >= limit;
  return size < limit;
}

std::optional<size_t> DeviceTracker::driver_device(wire::DeviceApi api, uint64_t handle) {
  if (api > wire::DeviceApi::cuda) {
    ++lost_events_;
    return {};
  }
  const auto root = roots_.find(DriverKey{api, handle});
  const DriverKey key{api, root == roots_.end() ? handle : root->second};
  for (size_t index = 0; index < devices_.size(); ++index)
    if (devices_[index].driver == key) return index;
  if (!has_room(devices_.size(), kMaxDevices)) return {};
  devices_.push_back({.driver = key,
                      .api = api == wire::DeviceApi::opencl ? "opencl" : "cuda",
                      .stats = DeviceStats(heaps_.create_unlisted())});
  return devices_.size() - 1;
}

std::optional<size_t> DeviceTracker::runtime_device(std::string_view api, std::string_view name) {
  std::string lower_api(api);
  absl::AsciiStrToLower(&lower_api);
  for (size_t index = 0; index < devices_.size(); ++index) {
    const Device& device = devices_[index];
    if (!device.driver && device.api == lower_api && device.name == name) return index;
  }
  if (!has_room(devices_.size(), kMaxDevices)) return {};
  devices_.push_back(
      {.api = lower_api, .name = std::string(name), .stats = DeviceStats(heaps_.create_unlisted())});
  return devices_.size() - 1;
}

std::string_view DeviceTracker::kept(std::string_view name, bool demangle) {
  if (name.empty()) return {};
  if (const auto found = names_.find(absl::string_view(name.data(), name.size())); found != names_.end())
    return found->second;
  if (name_bytes_ > kMaxDeviceNameBytes) return kOtherNames;
  const std::string& shown = names_[std::string(name)] =
      demangle ? symbols::function_name(name) : std::string(name);
  name_bytes_ += name.size() + shown.size() + 2 * sizeof(std::string);
  return shown;
}

DeviceClient DeviceTracker::client_of(const Event& event) {
  return {event.stack, kept(operations_.current(event.tid)), event.tid};
}

void DeviceTracker::on_named(const wire::DeviceNamed& named) {
  if (!has_room(roots_.size(), kMaxDeviceHandles)) return;
  roots_[{named.api, named.device}] = named.root;
  if (identities_.size() < kMaxDeviceHandles)
    identities_[{named.api, named.root}] = {std::string(named.name), std::string(named.uuid)};
}

void DeviceTracker::on_startup(const wire::DeviceStartup& startup) {
  if (startup.device == wire::kNoDevice) {
    Startup& unowned = unowned_startup_[startup.api == wire::DeviceApi::cuda];
    unowned.time_ns += startup.time_ns;
    if (startup.is_library) unowned.library_time_ns += startup.time_ns;
  } else if (const auto index = driver_device(startup.api, startup.device)) {
    const auto kind = startup.is_library ? DeviceEvent::Kind::library_init : DeviceEvent::Kind::device_init;
    devices_[*index].stats.add({kind, startup.time_ns}, {});
  }
}

void DeviceTracker::on_runtime_event(const wire::RuntimeDeviceEvent& message, const Event& event) {
  using Kind = DeviceEvent::Kind;
  DeviceEvent reported{static_cast<Kind>(message.kind),
                       message.time_ns,
                       message.bytes,
                       {},
                       message.block,
                       message.shadow,
                       message.converted,
                       message.by_size,
                       message.copy_time_ns};
  if (!accounting::broken_rule(reported).empty()) {
    ++lost_events_;
    return;
  }
  const auto index = runtime_device(message.api, message.device);
  if (!index) return;
  Device& device = devices_[*index];

  const std::string_view named = kept(message.operation);
  DeviceClient client = client_of(event);
  // What runs on the device is a kernel of the host's open operation; other work names that operation.
  if (reported.kind == Kind::operation ? client.operation.empty() : !named.empty()) client.operation = named;

  const std::tuple block{*index, message.block, message.block == 0 ? message.bytes : 0};
  std::optional<wire::DeviceWork> work;
  switch (reported.kind) {
    case Kind::allocation:
      if (!has_room(runtime_block_count_, kMaxRuntimeBlocks)) return;
      runtime_blocks_[block].push_back(device.stats.record_alloc(client, message.bytes));
      ++runtime_block_count_;
      look_for_alias(device, message, event.tid);
      break;
    case Kind::free: {
      NamedHeap::Block freed;
      if (const auto found = runtime_blocks_.find(block); found != runtime_blocks_.end()) {
        freed = found->second.back();
        found->second.pop_back();
        --runtime_block_count_;
        if (found->second.empty()) runtime_blocks_.erase(found);
      } else if (message.block != 0) {
        return;  // Inherited through fork.
      }
      freed.bytes = message.bytes;
      device.stats.heap().record_free(freed);
      break;
    }
    case Kind::failed_allocation:
      device.stats.record_refusal(client, message.bytes, clock_.since_start(message.end_ns));
      break;
    case Kind::operation:
      reported.operation = named;
      if (!named.empty()) client.stack = stacks_.with_marker(client.stack, named);
      work = wire::DeviceWork::kernel;
      break;
    case Kind::upload:
      work = wire::DeviceWork::upload;
      break;
    case Kind::download:
      work = wire::DeviceWork::download;
      break;
    default:
      break;
  }
  device.stats.add(reported, client);
  if (work && !alias_of(device)) {
    keep_span({*index, 0, *work, message.bytes, reported.operation},
              message.end_ns - std::min(message.end_ns, message.time_ns), message.time_ns);
  }
}

// A runtime need not call its device what the driver calls it. But it reports an allocation straight after
// making it, on the same thread, so the driver's last one there gives it away.
void DeviceTracker::look_for_alias(Device& device, const wire::RuntimeDeviceEvent& message, int32_t tid) {
  const auto found = recent_allocations_.find(tid);
  if (found == recent_allocations_.end() || found->second.bytes != message.bytes) return;
  const RecentAllocation recent = found->second;
  recent_allocations_.erase(found);
  const bool timed_around_it = message.time_ns >= recent.end_ns - recent.begin_ns &&
                               message.end_ns - recent.begin_ns <= message.time_ns + kAliasSlackNs;
  if (!device.alias && (timed_around_it || device.api == devices_[recent.device].api))
    device.alias = recent.device;
}

}  // namespace memtally::collect
