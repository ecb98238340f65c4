// DeviceTracker: from its tables to the capture, with each device once.
#include <fmt/format.h>

#include <algorithm>
#include <initializer_list>

#include "collect/device/device_tracker.hpp"

namespace memtally::collect {
namespace {

/// Whether an API's adapter can observe a counter. The others are left out, since zero would be a claim.
bool driver_shows(wire::DeviceApi api, std::string_view counter, bool records_work) {
  // OpenCL frees a buffer when it sees fit, and CUDA has no mapping command.
  if (counter == "free_time") return api == wire::DeviceApi::cuda;
  if (counter.starts_with("map_")) return records_work && api == wire::DeviceApi::opencl;
  if (counter.starts_with("alloc_"))
    return !counter.starts_with("alloc_reuse") && !counter.starts_with("alloc_replace");
  const auto is_in = [&](std::initializer_list<std::string_view> rows) {
    return std::ranges::any_of(rows, [&](std::string_view row) { return counter.starts_with(row); });
  };
  return is_in({"device_init_", "library_init_", "free_", "peak_"}) ||
         (records_work &&
          is_in({"executed_op_", "zero_fill_", "to_device_", "from_device_", "device_copy_"}));
}

std::pair<capture::Span::Kind, std::string_view> span_label(wire::DeviceWork work, std::string_view kernel) {
  using Kind = capture::Span::Kind;
  switch (work) {
    case wire::DeviceWork::kernel:
      return {Kind::kernel, kernel};
    case wire::DeviceWork::upload:
      return {Kind::to_device, "upload"};
    case wire::DeviceWork::download:
      return {Kind::from_device, "download"};
    case wire::DeviceWork::copy:
      return {Kind::device_other, "copy"};
    case wire::DeviceWork::fill:
      return {Kind::device_other, "fill"};
    case wire::DeviceWork::map:
      return {Kind::device_other, "map"};
    default:
      return {Kind::device_other, "unmap or migrate"};
  }
}

}  // namespace

std::optional<size_t> DeviceTracker::alias_of(const Device& device) const {
  if (device.driver || device.alias) return device.alias;
  // A runtime that says it uses an API must be using one of the devices that we saw there.
  absl::InlinedVector<size_t, 8> same_api, same_name;
  for (size_t index = 0; index < devices_.size(); ++index) {
    const Device& other = devices_[index];
    if (!other.driver || other.api != device.api) continue;
    same_api.push_back(index);
    if (shown_name(other) == device.name) same_name.push_back(index);
  }
  if (same_api.size() == 1) return same_api[0];
  if (same_name.size() == 1) return same_name[0];
  return {};
}

uint64_t DeviceTracker::live_bytes() const {
  uint64_t total = 0;
  for (const Device& device : devices_)
    if (!alias_of(device)) total += device.stats.live_bytes();
  return total;
}

std::vector<DeviceTracker::CudaUsage> DeviceTracker::cuda_usage() const {
  std::vector<CudaUsage> all;
  for (const Device& device : devices_) {
    if (!device.driver || device.driver->first != wire::DeviceApi::cuda) continue;
    CudaUsage& usage = all.emplace_back(CudaUsage{device.driver->second});
    if (!coverage_.has_stopped(wire::DeviceApi::cuda)) usage.live_bytes = device.stats.live_bytes();
    if (const auto named = identities_.find(*device.driver); named != identities_.end())
      usage.uuid = named->second.uuid;
  }
  return all;
}

std::string DeviceTracker::shown_name(const Device& device) const {
  if (!device.driver) return device.name;
  const auto named = identities_.find(*device.driver);
  const std::string name = named == identities_.end() ? "" : named->second.name;
  if (device.driver->first == wire::DeviceApi::opencl) return name.empty() ? "OpenCL device" : name;
  const std::string ordinal = fmt::format("cuda:{}", device.driver->second);
  return name.empty() ? ordinal : fmt::format("{} ({})", name, ordinal);
}

capture::Device DeviceTracker::summarise(size_t index) const {
  const Device& device = devices_[index];
  capture::Device shown{.name = shown_name(device), .api = device.api};
  device.stats.fill(shown);
  const auto add = [&](std::string_view name, uint64_t value) { shown.counters.emplace_back(name, value); };
  if (!device.driver) {
    for (const auto& [name, value] : device.stats.counters().named()) add(name, value);
    add("alloc_recovered_count", device.stats.refusals().recovered_count());
    add("leaked_bytes", device.stats.live_bytes());
    return shown;
  }

  if (const auto named = identities_.find(*device.driver); named != identities_.end())
    shown.uuid = named->second.uuid;
  const wire::DeviceApi api = device.driver->first;
  DeviceCounters seen = device.stats.counters();
  if (std::none_of(devices_.begin(), devices_.begin() + index,
                   [&](const Device& earlier) { return earlier.driver && earlier.api == device.api; })) {
    const Startup& unowned = unowned_startup_[api == wire::DeviceApi::cuda];
    seen.device_init_time += unowned.time_ns;
    seen.library_init_time += unowned.library_time_ns;
  }

  std::optional<DeviceFigures> reported;
  for (const Device& other : devices_) {
    if (alias_of(other) != index) continue;
    if (!reported) reported.emplace();
    *reported += {other.stats.counters()};
  }
  const DeviceCounters told = reported ? reported->counters : DeviceCounters{};
  if (seen.alloc_failed_count == 0) {  // A runtime can refuse a request without asking the driver.
    seen.alloc_count += told.alloc_failed_count;
    seen.alloc_time += told.alloc_failed_time;
  }
  // What the driver saw stands. The runtime supplies what it saw nothing of.
  const auto told_by_name = told.named();
  for (size_t i = 0; const auto& [name, value] : seen.named()) {
    const uint64_t told_value = told_by_name[i++].second;
    if (reported || driver_shows(api, name, coverage_.records_work(api)))
      add(name, value != 0 ? value : told_value);
  }

  add("alloc_recovered_count", device.stats.refusals().recovered_count());
  if (!coverage_.has_stopped(api)) add("leaked_bytes", device.stats.live_bytes());
  if (coverage_.records_work(api)) {
    add("untimed_count", device.untimed);
    add("kernel_busy_time", device.kernels_busy.total_ns());
  }
  for (const auto& [row, work] : {std::pair{"to_device_untimed_bytes", wire::DeviceWork::upload},
                                  {"from_device_untimed_bytes", wire::DeviceWork::download},
                                  {"device_copy_untimed_bytes", wire::DeviceWork::copy}}) {
    const auto found = device.untimed_bytes.find(work);
    if (found != device.untimed_bytes.end() && found->second != 0) add(row, found->second);
  }
  const auto add_share = [&](const std::string& row, const DeviceStats::HostShare& share) {
    add(row + "_count", share.count);
    add(row + "_bytes", share.bytes);
    add(row + "_peak_bytes", share.total.peak_bytes());
  };
  add_share("borrowed", device.stats.borrowed());
  if (api == wire::DeviceApi::cuda) {
    add_share("pinned", device.stats.pinned());
    add("pinned_failed_count", device.stats.pinned().failed_count);
    if (device.pool_peak_bytes != 0) add("pool_peak_bytes", device.pool_peak_bytes);
  }
  return shown;
}

capture::Heap DeviceTracker::summarise_heap(const Device& device, capture::Heap identity) const {
  capture::Heap heap = device.stats.heap().filled(std::move(identity));
  heap.failures = device.stats.refusals().rows();
  // What was live when the recording stopped may well have been freed since.
  if (device.driver && coverage_.has_stopped(device.driver->first)) {
    heap.totals.leaked_bytes = heap.totals.leaked_blocks = 0;
    for (capture::StackTotals& row : heap.stacks) row.totals.leaked_bytes = row.totals.leaked_blocks = 0;
  }
  return heap;
}

void DeviceTracker::add_losses(capture::Process& process) const {
  const auto warn = [&](uint64_t count, std::string_view what) {
    if (count != 0) process.warnings.push_back(fmt::format("{}: {}.", what, count));
  };
  process.lost_events += lost_events_;
  warn(lost_events_, "Device events that were malformed or beyond a limit, and are missing from the figures");
  // No figure of memory depends on the records of kernels and copies.
  const auto lose = [&](uint64_t count, std::string_view what) {
    process.lost_device_events += count;
    warn(count, what);
  };
  lose(dropped_records_, "Kernels and copies that CUPTI dropped, and that are missing from the figures");
  if (process.ending != capture::Ending::running) {
    if (coverage_.cuda_is_unfinished()) {
      lose(unanswered_launches_ + unanswered_others_,
           "CUDA launches and copies that the driver had not yet reported when the process ended");
    } else {
      lose(unanswered_launches_ - std::min(unanswered_launches_, dropped_records_),
           "CUDA launches that CUPTI never reported, as happens when another profiler takes its records");
    }
  }
  for (const Device& device : devices_) {
    if (device.untimed == 0 || process.ending == capture::Ending::running) continue;
    process.warnings.push_back(
        fmt::format("Commands on {} that are counted but have no device time, because they failed or had not "
                    "finished: {}.",
                    shown_name(device), device.untimed));
  }
}

void DeviceTracker::fill(capture::Process& process) const {
  std::vector<std::optional<uint32_t>> shown_as(devices_.size());
  absl::flat_hash_map<std::pair<std::string, std::string>, int> namesakes;
  for (size_t index = 0; index < devices_.size(); ++index) {
    if (alias_of(devices_[index])) continue;
    shown_as[index] = process.devices.size();
    capture::Device& device = process.devices.emplace_back(summarise(index));
    if (const int number = ++namesakes[{device.api, device.name}]; number > 1)
      device.name += fmt::format(" #{}", number);
    process.named_heaps.push_back(summarise_heap(devices_[index], heap_for_last_device(process.devices)));
  }

  std::vector<CommandSpan> commands = spans_.items();
  std::ranges::sort(commands, {}, &CommandSpan::begin_ns);
  process.trace.spans.reserve(process.trace.spans.size() + commands.size());
  absl::flat_hash_map<std::pair<size_t, uint64_t>, uint64_t> tracks;
  std::vector<uint64_t> track_counts(devices_.size());
  for (const CommandSpan& command : commands) {
    if (!shown_as[command.device]) continue;
    const auto [track, is_new] =
        tracks.try_emplace({command.device, command.queue}, track_counts[command.device]);
    track_counts[command.device] += is_new;
    const auto [kind, name] = span_label(command.work, command.kernel);
    process.trace.spans.push_back({kind, std::string(name), clock_.since_start(command.begin_ns),
                                   command.duration_ns, *shown_as[command.device], track->second,
                                   command.bytes});
  }
  process.trace.dropped_spans += spans_.dropped();

  coverage_.fill(process);
  add_losses(process);
}

}  // namespace memtally::collect
