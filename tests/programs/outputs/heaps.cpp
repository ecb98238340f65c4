// Usage: heaps leaky|healthy
//
// A runtime whose arena and device are set up at the start, so that RSS and the host's heap stay flat. When
// it is leaky, each fourth request keeps its 2 MiB of the pool "kv", and each request keeps 1 MiB of the
// device.
#include <memtally/device_statistics.hpp>
#include <memtally/instrument.hpp>
#include <string_view>
#include <vector>

namespace {

constexpr uint64_t kMiB = 1 << 20;
constexpr uint64_t kRequests = 120;
using Kind = memtally::DeviceEvent::Kind;

memtally::TrackedBuffer site_block(const memtally::TrackedPool& pool) {
  return memtally::TrackedBuffer({.name = "block", .bytes = 2 * kMiB, .pool = pool.id()});
}

memtally::TrackedBuffer site_scratch(const memtally::TrackedPool& pool) {
  return memtally::TrackedBuffer({.bytes = 8 * kMiB, .pool = pool.id()});
}

void site_device(memtally::DeviceStatistics& device, uint64_t request) {
  device.record({.kind = Kind::allocation, .bytes = kMiB, .block = request});
}

}  // namespace

int main(int argc, char** argv) {
  const bool is_leaky = argc > 1 && std::string_view(argv[1]) == "leaky";
  const std::vector<char> arena(80 * kMiB, 1);
  // These outlive main, so what is in them is never freed.
  const auto& kv = *new memtally::TrackedPool({.name = "kv", .bytes = 64 * kMiB});
  auto& kept = *new std::vector<memtally::TrackedBuffer>;
  kept.reserve(kRequests);
  const memtally::TrackedPool scratch({.name = "scratch", .bytes = 8 * kMiB, .device = "gpu"});
  memtally::DeviceStatistics device("gpu", "sim");

  for (uint64_t request = 1; request <= kRequests; ++request) {
    {
      memtally::TrackedBuffer block = site_block(kv);
      const memtally::TrackedBuffer temporary = site_scratch(scratch);
      site_device(device, request);
      if (is_leaky && request % 4 == 0) kept.push_back(std::move(block));
      if (!is_leaky) device.record({.kind = Kind::free, .bytes = kMiB, .block = request});
    }
    memtally::mark_step();
  }
}
