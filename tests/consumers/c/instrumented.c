/* A runtime whose every figure is known. instrumented.cpp does the same through the C++ API. */
#include <memtally/memtally.h>
#include <stdlib.h>

void* volatile block;

void reserve_arena(void) { block = malloc(1 << 20); }

void pack(void) {
  memtally_scope scope;
  memtally_operation_begin(&scope, "pack", NULL);
  free(block = malloc(24));
  memtally_scope_end(&scope);
}

void matmul(uint64_t arena) {
  memtally_scope scope;
  memtally_operation_begin(&scope, "matmul", "BLAS");
  const uint64_t hidden = memtally_buffer_create(
      &(memtally_buffer_info){.name = "hidden", .data_type = "f16", .bytes = 65536, .pool = arena});
  const uint64_t row =
      memtally_buffer_create(&(memtally_buffer_info){.name = "row", .bytes = 4096, .view_of = hidden});
  free(block = malloc(1000));
  pack();
  pack();
  memtally_buffer_destroy(row);
  memtally_buffer_destroy(hidden);
  memtally_scope_end(&scope);
}

void train(void) {
  reserve_arena();
  const uint64_t arena = memtally_pool_create("arena", 1 << 20, NULL);
  const int64_t shape[] = {128, 512};
  const uint64_t weights = memtally_buffer_create(&(memtally_buffer_info){
      .name = "weights", .data_type = "f32", .bytes = 262144, .shape = shape, .rank = 2, .pool = arena});
  memtally_buffer_add_reference(weights, 1000);
  memtally_scope phase;
  memtally_phase_begin(&phase, "train");
  for (int step = 0; step < 3; ++step) {
    matmul(arena);
    memtally_step();
  }
  memtally_scope_end(&phase);
  memtally_buffer_remove_reference(weights, 1000);
  memtally_pool_destroy(arena);
}

void forget_cache(void) {
  memtally_buffer_create(&(memtally_buffer_info){.name = "cache", .bytes = 8192, .device = "gpu0"});
}

void use_device(void) {
  const memtally_device_event events[] = {
      {.kind = MEMTALLY_EVENT_ALLOCATION, .time_ns = 10, .bytes = 8192, .block = 1},
      {.kind = MEMTALLY_EVENT_ALLOCATION, .time_ns = 20, .bytes = 512, .block = 2},
      {.kind = MEMTALLY_EVENT_UPLOAD, .time_ns = 300, .bytes = 512, .operation = "gemm", .converted = 1},
      {.kind = MEMTALLY_EVENT_OPERATION, .time_ns = 5000000, .operation = "gemm"},
      {.kind = MEMTALLY_EVENT_EVICTION,
       .time_ns = 90,
       .bytes = 512,
       .shadow = 1,
       .by_size = 1,
       .copy_time_ns = 70},
      {.kind = MEMTALLY_EVENT_FREE, .time_ns = 5, .bytes = 512, .block = 2}};
  for (size_t i = 0; i < sizeof events / sizeof *events; ++i) {
    if (memtally_device_record("gpu0", "mine", &events[i])) abort();
  }
}

int main(void) {
  train();
  forget_cache();
  use_device();
  memtally_counter* tokens =
      memtally_counter_register(&(memtally_counter_info){.category = "model", .name = "tokens"});
  memtally_counter_add(tokens, 384);
  return tokens == NULL;
}
