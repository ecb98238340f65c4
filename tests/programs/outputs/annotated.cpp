// annotated MODE [NAME]: a little of everything that an output can show.
//   train     40 steps that each keep 1 MiB, with operations, tensors, a counter and a device
//   healthy   the same, but it keeps nothing and loads a table of 4 MiB
//   names     gives NAME to an operation, a tensor and a device, and allocates in a file with a worse one
//   branches  allocates from 8,192 different stacks
//   serve     keeps 8 MiB for each line of its input
#include <memtally/memtally.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memtally/device_statistics.hpp>
#include <string_view>

namespace {

constexpr size_t kMiB = 1 << 20;
using Kind = memtally::DeviceEvent::Kind;

void* filled(size_t bytes) { return std::memset(std::malloc(bytes), 1, bytes); }
void* load_weights() { return filled(16 * kMiB); }
void* load_table() { return filled(4 * kMiB); }
void* keep_history() { return filled(kMiB); }
void* take_request() { return filled(8 * kMiB); }
void* in_awkward_file();

void operate(const char* name, void (*inside)()) {
  memtally_scope scope;
  memtally_operation_begin(&scope, name, "test");
  inside();
  memtally_scope_end(&scope);
}

void declare_tensor(const char* name, int64_t rows) {
  const int64_t shape[] = {rows, 256};
  const auto length = static_cast<uint64_t>(rows) * 256;
  const memtally_buffer_info info{name, "f32", length, 4 * length, shape, 2};
  memtally_buffer_create(&info);
}

void train(bool leak) {
  load_weights();
  if (!leak) load_table();
  declare_tensor("weights", 12288);
  declare_tensor("bias", 1);
  declare_tensor("embedding", 900);
  const memtally_counter_info info{"data", "tokens"};
  memtally_counter* tokens = memtally_counter_register(&info);
  memtally::DeviceStatistics device("accelerator", "simulated");
  device.record({Kind::allocation, 1, 2 * kMiB});
  for (int step = 0; step < 40; ++step) {
    operate("forward", [] { operate("matmul", [] { usleep(8000); }); });
    if (leak) keep_history();
    device.record({Kind::operation, 700, 0, "gemm"});
    memtally_counter_add(tokens, 512);
    memtally_step();
  }
}

void use_name(const char* name) {
  operate(name, [] { in_awkward_file(); });
  declare_tensor(name, 4);
  memtally::DeviceStatistics(name, "simulated").record({Kind::operation, 700, 0, name});
  const memtally_counter_info info{"data", "=</script>\"\\;"};
  memtally_counter_add(memtally_counter_register(&info), 7);
}

void branch(int levels) {
  if (levels == 0) return std::free(filled(100));
  branch(levels - 1);
  [&] { branch(levels - 1); }();
}

}  // namespace

int main(int /*argc*/, char** argv) {
  const std::string_view mode = argv[1];
  if (mode == "train" || mode == "healthy") train(mode == "train");
  if (mode == "names") use_name(argv[2]);
  if (mode == "branches") branch(13);
  if (mode == "serve") {
    load_weights();
    while (std::getchar() == '\n') take_request();
  }
}

namespace {
#line 1 "/src/=<img src=x onerror=alert(1)>\"a\";\033[31m\377.cpp"
void* in_awkward_file() { return std::malloc(3 * kMiB); }
}  // namespace
