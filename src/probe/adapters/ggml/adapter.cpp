// Reports the tensors of ggml, the library under llama.cpp and whisper.cpp, where it is a shared library.
//
// Each backend buffer is a pool. Weights and the KV cache are buffers in theirs. A compute buffer counts
// whole, because its activations reuse the same bytes; they are views, which live until the thread's next
// graph.
#include <atomic>

#include "probe/runtime/adapter.hpp"
#include "probe/runtime/emit.hpp"
#include "probe/runtime/imports/field.hpp"
#include "wire/annotations.hpp"
#include "wire/notice.hpp"

namespace memtally::probe::ggml {
namespace {

using imports::field;
using imports::Hook;

constexpr wire::Source kSource = wire::Source::ggml;
constexpr int kComputeUsage = 2;
/// Offsets in struct ggml_tensor. The last is what ggml_get_name can confirm.
constexpr size_t kTensorType = 0, kTensorExtents = 16, kTensorName = 256;

void* (*real_alloc_buffer)(void* type, size_t bytes);
void* (*real_buffer_from_pointer)(void* data, size_t bytes);
void (*real_free_buffer)(void* buffer);
void (*real_set_usage)(void* buffer, int usage);
void (*real_reset_buffer)(void* buffer);
int (*real_place_tensor)(void* buffer, void* tensor, void* address);
int (*real_compute)(void* backend, void* graph);

struct Accessors {
  const char* (*buffer_name)(void*);
  size_t (*buffer_bytes)(void*);
  bool (*buffer_is_host)(void*);
  int (*buffer_usage)(void*);
  const char* (*backend_name)(void*);
  const char* (*tensor_name)(void*);
  const char* (*tensor_operation)(void*);
  size_t (*tensor_bytes)(void*);
  int (*tensor_rank)(void*);
  const char* (*type_name)(int);

  bool find_in(const imports::LoadedModule& module) {
    return module.find("ggml_backend_buffer_name", buffer_name) &&
           module.find("ggml_backend_buffer_get_size", buffer_bytes) &&
           module.find("ggml_backend_buffer_is_host", buffer_is_host) &&
           module.find("ggml_backend_buffer_get_usage", buffer_usage) &&
           module.find("ggml_backend_name", backend_name) && module.find("ggml_get_name", tensor_name) &&
           module.find("ggml_op_desc", tensor_operation) && module.find("ggml_nbytes", tensor_bytes) &&
           module.find("ggml_n_dims", tensor_rank) && module.find("ggml_type_name", type_name);
  }
} api;

constinit std::atomic<bool> has_warned_of_layout = false;
constinit thread_local uint16_t activation_count = 0;

/// Unique among threads, and above every address.
uint64_t activation_id(uint16_t number) { return id_of(&activation_count) << 16 | number; }

void* announce(void* buffer) {
  if (!buffer || api.buffer_bytes(buffer) == 0) return buffer;
  // Repacked weights are in host memory too. To ggml, "host" means that they can be read as they are.
  const std::string_view name = api.buffer_name(buffer);
  const bool is_host = api.buffer_is_host(buffer) || name.starts_with("CPU") || name.starts_with("AMX");
  // One type of buffer may make another's and relabel it. The outer announcement then replaces the inner.
  send(wire::PoolDestroyed{kSource, id_of(buffer)});
  send_with_stack(
      wire::PoolCreated{kSource, id_of(buffer), api.buffer_bytes(buffer), name, is_host ? "" : name});
  return buffer;
}

void* alloc_buffer(void* type, size_t bytes) { return announce(real_alloc_buffer(type, bytes)); }

void* buffer_from_pointer(void* data, size_t bytes) {
  return announce(real_buffer_from_pointer(data, bytes));
}

void free_buffer(void* buffer) {
  send(wire::PoolDestroyed{kSource, id_of(buffer)});
  real_free_buffer(buffer);
}

void set_usage(void* buffer, int usage) {
  if (usage == kComputeUsage && api.buffer_usage(buffer) != usage && api.buffer_bytes(buffer) != 0)
    send_with_stack(wire::BufferCreated{kSource, id_of(buffer), api.buffer_bytes(buffer), id_of(buffer),
                                        "compute buffer"});
  real_set_usage(buffer, usage);
}

void reset_buffer(void* buffer) {
  while (activation_count > 0) send(wire::BufferDestroyed{kSource, activation_id(--activation_count)});
  real_reset_buffer(buffer);
}

void describe(void* tensor, wire::BufferCreated& buffer) {
  const char* name = api.tensor_name(tensor);
  buffer.name = name;
  buffer.bytes = api.tensor_bytes(tensor);
  if (name == &field<char>(tensor, kTensorName)) {
    buffer.dtype = api.type_name(field<int>(tensor, kTensorType));
    buffer.has_shape = true;
    buffer.shape = {&field<int64_t>(tensor, kTensorExtents), static_cast<size_t>(api.tensor_rank(tensor))};
  } else if (!has_warned_of_layout.exchange(true)) {
    send(wire::Notice{"This ggml is not one that memtally knows, so its tensors have no dtype or shape."});
  }
}

int place_tensor(void* buffer, void* tensor, void* address) {
  const int status = real_place_tensor(buffer, tensor, address);
  wire::BufferCreated created{.source = kSource, .id = id_of(tensor), .pool = id_of(buffer)};
  describe(tensor, created);
  if (created.bytes == 0 || api.buffer_bytes(buffer) == 0) return status;
  if (api.buffer_usage(buffer) == kComputeUsage) {
    if (activation_count == UINT16_MAX) {
      send(wire::Notice{"A ggml graph has more than 65,535 activations. The rest are not listed.", 1});
      return status;
    }
    created.id = activation_id(activation_count++);
    created.operation = api.tensor_operation(tensor);
    created.is_view = true;
  }
  send_with_stack(created);
  return status;
}

int compute(void* backend, void* graph) {
  send_with_stack(wire::OperationBegin{monotonic_ns(), "ggml graph", api.backend_name(backend)});
  const int status = real_compute(backend, graph);
  send(wire::OperationEnd{monotonic_ns()});
  return status;
}

constexpr Hook kHooks[] = {
    Hook::of<real_alloc_buffer, alloc_buffer>("ggml_backend_buft_alloc_buffer"),
    Hook::of<real_buffer_from_pointer, buffer_from_pointer>("ggml_backend_cpu_buffer_from_ptr"),
    Hook::of<real_free_buffer, free_buffer>("ggml_backend_buffer_free"),
    Hook::of<real_set_usage, set_usage>("ggml_backend_buffer_set_usage"),
    Hook::of<real_reset_buffer, reset_buffer>("ggml_backend_buffer_reset"),
    Hook::of<real_place_tensor, place_tensor>("ggml_backend_tensor_alloc"),
    Hook::of<real_compute, compute>("ggml_backend_graph_compute_async")};
constinit imports::Interception backend_calls(kHooks);

void consider(const imports::LoadedModule& module) {
  using Role = imports::Interception::Role;
  const Role role = backend_calls.consider(module);
  if (role == Role::second_copy) {
    send(wire::Notice{"A second copy of ggml is loaded. Its tensors appear as plain bytes."});
  } else if (role == Role::library && !api.find_in(module)) {
    backend_calls.give_up();
    send(wire::Notice{"This ggml is not one that memtally knows, so its tensors appear as plain bytes."});
  } else if (role == Role::library && !module.imports("ggml_backend_tensor_alloc")) {
    backend_calls.give_up();
    send(
        wire::Notice{"This ggml calls its own functions directly, as when it is linked with -Bsymbolic, so "
                     "its tensors appear as plain bytes."});
  }
}

void apply(const imports::LoadedModule& module) { backend_calls.apply(module); }

bool was_missed(const imports::LoadedModule& module) { return backend_calls.was_missed(module); }

MEMTALLY_ADAPTER kAdapter{consider, apply, was_missed};

}  // namespace

}  // namespace memtally::probe::ggml
