// Device statistics for C++ and for C: keeps the figures under a lock, and sends each event to the capture.
#include "memtally/device_statistics.hpp"

#include "accounting/device_events.hpp"
#include "base/guarded.hpp"
#include "library/recorder.hpp"
#include "memtally/clock.hpp"
#include "memtally/error.hpp"
#include "memtally/memtally.h"
#include "wire/device_events.hpp"

namespace memtally {
namespace {

void send_device_event(std::string_view device, std::string_view api, const DeviceEvent& event,
                       const void* innermost) {
  if (!library::has_probe()) return;
  library::send(wire::RuntimeDeviceEvent{.device = device,
                                         .api = api,
                                         .kind = static_cast<uint8_t>(event.kind),
                                         .end_ns = monotonic_ns(),
                                         .time_ns = event.time_ns,
                                         .bytes = event.bytes,
                                         .operation = event.operation,
                                         .block = event.block,
                                         .shadow = event.shadow,
                                         .converted = event.converted,
                                         .by_size = event.by_size,
                                         .copy_time_ns = event.copy_time_ns},
                innermost);
}

}  // namespace

struct DeviceStatistics::State {
  std::string name;
  std::string api;
  base::Guarded<DeviceFigures> figures;
};

DeviceStatistics::DeviceStatistics(std::string name, std::string api)
    : state_(new State{std::move(name), std::move(api)}) {}

DeviceStatistics::~DeviceStatistics() = default;

[[gnu::noinline]] void DeviceStatistics::record(const DeviceEvent& event) {
  if (const std::string_view rule = accounting::broken_rule(event); !rule.empty())
    throw Error(ErrorCode::invalid_argument, rule);
  // Sending under the lock gives the capture the same order, and so the same peak.
  const auto figures = state_->figures.lock();
  accounting::record_event(figures.value, event);
  send_device_event(state_->name, state_->api, event, __builtin_return_address(0));
}

void DeviceStatistics::record_phase(std::string_view operation, std::string_view phase, uint64_t time_ns) {
  if (operation.empty() || phase.empty())
    throw Error(ErrorCode::invalid_name, "a phase timer needs an operation's name and a phase's name");
  accounting::record_phase(state_->figures.lock().value, operation, phase, {1, time_ns});
}

void DeviceStatistics::set_executed_op_count(uint64_t count) {
  const auto figures = state_->figures.lock();
  figures->counters.executed_op_count = count;
  library::send(wire::RuntimeOperationCount{state_->name, state_->api, count});
}

DeviceCounters DeviceStatistics::counters() const { return state_->figures.lock()->counters; }

DeviceFigures DeviceStatistics::figures() const { return state_->figures.lock().value; }

void DeviceStatistics::reset_phase_timers() { state_->figures.lock()->phases.clear(); }

void DeviceStatistics::reset() {
  const auto figures = state_->figures.lock();
  figures.value = {.held_bytes = figures->held_bytes};
}

}  // namespace memtally

[[gnu::noinline]] const char* memtally_device_record(const char* device, const char* api,
                                                     const memtally_device_event* event) {
  using Kind = memtally::DeviceEvent::Kind;
  static_assert(MEMTALLY_EVENT_SPARSE_FORMAT == static_cast<int>(Kind::sparse_format));
  if (!event) return "the event must not be null";
  if (static_cast<unsigned>(event->kind) > MEMTALLY_EVENT_SPARSE_FORMAT)
    return "the kind must be one of memtally_event_kind";
  const memtally::DeviceEvent converted{.kind = static_cast<Kind>(event->kind),
                                        .time_ns = event->time_ns,
                                        .bytes = event->bytes,
                                        .operation = event->operation ? event->operation : "",
                                        .block = event->block,
                                        .shadow = event->shadow != 0,
                                        .converted = event->converted != 0,
                                        .by_size = event->by_size != 0,
                                        .copy_time_ns = event->copy_time_ns};
  if (const std::string_view rule = memtally::accounting::broken_rule(converted); !rule.empty())
    return rule.data();
  memtally::send_device_event(device ? device : "device", api ? api : "runtime", converted,
                              __builtin_return_address(0));
  return nullptr;
}
