// A runtime whose every figure is known. instrumented.c does the same through the C API.
// With an argument it also keeps its own books, and prints them.
#include <cstdio>
#include <cstdlib>
#include <memtally/counter_registry.hpp>
#include <memtally/device_statistics.hpp>
#include <memtally/instrument.hpp>

#if __has_include("library/recorder.hpp")
#error "memtally's private headers are on the include path"
#endif

void* volatile block;

void reserve_arena() { block = std::malloc(1 << 20); }

void pack() {
  const memtally::OperationScope scope("pack");
  block = std::malloc(24);
  std::free(block);
}

void matmul(uint64_t arena) {
  const memtally::OperationScope scope("matmul", "BLAS");
  const memtally::TrackedBuffer hidden({.name = "hidden", .data_type = "f16", .bytes = 65536, .pool = arena});
  const memtally::TrackedBuffer row({.name = "row", .bytes = 4096, .view_of = hidden.id()});
  block = std::malloc(1000);
  std::free(block);
  pack();
  pack();
}

void train() {
  reserve_arena();
  const memtally::TrackedPool arena({.name = "arena", .bytes = 1 << 20});
  memtally::TrackedBuffer weights(
      {.name = "weights", .data_type = "f32", .bytes = 262144, .shape = {128, 512}, .pool = arena.id()});
  weights.add_reference(1000);
  const memtally::PhaseScope phase("train");
  for (int step = 0; step < 3; ++step) {
    matmul(arena.id());
    memtally::mark_step();
  }
  weights.remove_reference(1000);
}

memtally::TrackedBuffer* forget_cache() {
  const memtally::BufferInfo cache{.name = "cache", .bytes = 8192, .device = "gpu0"};
  return new memtally::TrackedBuffer(cache);
}

#ifdef MEMTALLY_DISABLE

int main() {
  train();
  forget_cache();
}

#else

void use_device(memtally::DeviceStatistics& gpu) {
  using Kind = memtally::DeviceEvent::Kind;
  gpu.record({.kind = Kind::allocation, .time_ns = 10, .bytes = 8192, .block = 1});
  gpu.record({.kind = Kind::allocation, .time_ns = 20, .bytes = 512, .block = 2});
  gpu.record({.kind = Kind::upload, .time_ns = 300, .bytes = 512, .operation = "gemm", .converted = true});
  gpu.record({.kind = Kind::operation, .time_ns = 5'000'000, .operation = "gemm"});
  gpu.record({.kind = Kind::eviction,
              .time_ns = 90,
              .bytes = 512,
              .shadow = true,
              .by_size = true,
              .copy_time_ns = 70});
  gpu.record({.kind = Kind::free, .time_ns = 5, .bytes = 512, .block = 2});
}

int main(int argc, char**) {
  memtally::OperationProfile& profile = memtally::default_profile();
  memtally::BufferLog& log = memtally::default_buffer_log();
  if (argc > 1) {
    profile.set_mode(memtally::OperationProfile::Mode::all);
    log.enable();
  }
  train();
  forget_cache();
  memtally::DeviceStatistics gpu("gpu0", "mine");
  use_device(gpu);
  memtally::CounterRegistry registry;
  registry.add_category("model");
  registry.add_counter({"model", "tokens", "Tokens"}).add(384);

  if (argc == 1) return 0;
  for (const std::string& text : {profile.figures().text(), profile.method_tree().render(true),
                                  gpu.figures().heavy_hitters(), log.leak_report().render(true)})
    std::printf("%s\f", text.c_str());
}

#endif
