// Usage: heaps leaky|healthy|device|forked
//
// A runtime whose arena and device are set up at the start, so that RSS and the host's heap stay flat. When
// it is leaky, each fourth request keeps its 2 MiB of the pool "kv", and each request keeps 1 MiB of the
// device.
//
// With `device` only the device leaks, and with `forked` a child does the leaky work.
#include <unistd.h>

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
  const std::string_view habit = argc > 1 ? argv[1] : "leaky";
  const bool is_leaky = habit == "leaky" || habit == "forked";
  const std::vector<char> arena(80 * kMiB, 1);
  // These outlive main, so what is in them is never freed.
  const auto& kv = *new memtally::TrackedPool({.name = "kv", .bytes = 64 * kMiB});
  auto& kept = *new std::vector<memtally::TrackedBuffer>;
  kept.reserve(kRequests);
  const memtally::TrackedPool scratch({.name = "scratch", .bytes = 8 * kMiB, .device = "gpu"});
  memtally::DeviceStatistics device("gpu", "sim");
  if (habit == "forked" && fork() != 0) return 0;

  for (uint64_t request = 1; request <= kRequests; ++request) {
    {
      memtally::TrackedBuffer block = site_block(kv);
      const memtally::TrackedBuffer temporary = site_scratch(scratch);
      site_device(device, request);
      if (is_leaky && request % 4 == 0) kept.push_back(std::move(block));
      if (habit == "healthy") device.record({.kind = Kind::free, .bytes = kMiB, .block = request});
    }
    memtally::mark_step();
  }
}
