// Reports the blocks of PyTorch's cache of pinned host memory. That allocator tells nobody of them, so its
// virtual `allocate` is replaced, and so is the deleter that this returns. Each segment is one block.
#include <atomic>
#include <optional>

#include "probe/adapters/torch/operations.hpp"
#include "probe/adapters/torch/tensors.hpp"
#include "probe/runtime/adapter.hpp"
#include "probe/runtime/emit.hpp"
#include "probe/runtime/imports/field.hpp"
#include "wire/notice.hpp"
#include "wire/torch_events.hpp"

namespace memtally::probe::torch {
namespace {

using imports::Hook;
using imports::LoadedModule;
using Deleter = void (*)(void* context);

/// c10::DataPtr. Any structure of this size is returned through a hidden pointer, as that class is.
struct DataPointer {
  void* data;
  Deleter deleter;
  void* context;
  uint16_t device;
};

DataPointer (*real_allocate_pinned)(void* allocator, size_t bytes);
int (*real_host_alloc)(void** data, size_t bytes, unsigned flags);
int (*real_host_register)(void* data, size_t bytes, unsigned flags);
int (*real_free_host)(void* data);
int (*real_host_unregister)(void* data);
constinit std::atomic<Deleter> real_deleter;

/// What the thread last got from CUDA. It is a segment if the cache then hands it out.
constinit thread_local std::span<const char> newest_segment;

int host_alloc(void** data, size_t bytes, unsigned flags) {
  const int error = real_host_alloc(data, bytes, flags);
  if (error == 0) newest_segment = {static_cast<const char*>(*data), bytes};
  return error;
}

int host_register(void* data, size_t bytes, unsigned flags) {
  const int error = real_host_register(data, bytes, flags);
  if (error == 0) newest_segment = {static_cast<const char*>(data), bytes};
  return error;
}

template <auto& kReal>
int give_back(void* data) {
  send(wire::CacheSegment{wire::kPinnedCache, id_of(data)});
  return kReal(data);
}

void delete_pinned(void* context) {
  send(wire::CacheFreed{wire::kPinnedCache, id_of(context)});
  real_deleter.load()(context);
}

void watch_pinned(DataPointer& block, size_t bytes) {
  // The deleter is code of the allocator's own library. If it is not, the structure is not as expected.
  if (!real_deleter && LoadedModule(reinterpret_cast<void*>(real_allocate_pinned))
                           .contains(reinterpret_cast<void*>(block.deleter)))
    real_deleter = block.deleter;
  if (!block.data || !block.context || !block.deleter || block.deleter != real_deleter) return;
  block.deleter = delete_pinned;
  if (newest_segment.data() == block.data)
    send(wire::CacheSegment{wire::kPinnedCache, id_of(block.data), newest_segment.size(), true});
  const auto [pass, module] = current_origin();
  send_with_stack(wire::CacheAllocated{.device = wire::kPinnedCache,
                                       .address = id_of(block.data),
                                       .bytes = bytes,
                                       .pass = pass,
                                       .module = module,
                                       .handle = id_of(block.context)});
  newest_storage = block.data;
}

DataPointer allocate_pinned(void* allocator, size_t bytes) {
  newest_segment = {};
  DataPointer block = real_allocate_pinned(allocator, bytes);
  watch_pinned(block, bytes);
  return block;
}

constexpr Hook kPinningHooks[] = {
    Hook::of<real_host_alloc, host_alloc>("cudaHostAlloc"),
    Hook::of<real_host_register, host_register>("cudaHostRegister"),
    Hook::of<real_free_host, give_back<real_free_host>>("cudaFreeHost"),
    Hook::of<real_host_unregister, give_back<real_host_unregister>>("cudaHostUnregister")};
constinit imports::Interception pinning_calls(kPinningHooks);

void* (*host_allocator_for)(int8_t device_type);
const void* inherited_method;  ///< The one that follows `allocate` in every c10::Allocator's table.
/// Holds libtorch_cuda until the next module is loaded, because only then have its constructors run.
constinit std::optional<LoadedModule> awaiting_allocator;

bool replace_allocate(const LoadedModule& library) {
  constexpr size_t kAllocateSlot = 2;
  void* (*get_allocator)() = nullptr;
  const void* allocator = host_allocator_for ? host_allocator_for(1)
                          : library.find("_ZN2at4cuda23getCachingHostAllocatorEv", get_allocator)
                              ? get_allocator()
                              : nullptr;
  void** table = allocator ? imports::field<void**>(allocator, 0) : nullptr;
  if (!table || !library.contains(table) || table[kAllocateSlot + 1] != inherited_method) return false;
  real_allocate_pinned = reinterpret_cast<decltype(real_allocate_pinned)>(table[kAllocateSlot]);
  library.rebind(&table[kAllocateSlot], reinterpret_cast<void*>(&allocate_pinned));
  pinning_calls.apply(library);
  return true;
}

void consider_pinning(const LoadedModule& module) {
  pinning_calls.consider(module);
  if (!host_allocator_for) module.find("_ZN2at16getHostAllocatorEN3c1010DeviceTypeE", host_allocator_for);
  if (!inherited_method)
    inherited_method = module.find("_ZNK3c109Allocator18is_simple_data_ptrERKNS_7DataPtrE");
}

void apply_pinning(const LoadedModule& module) {
  if (awaiting_allocator && !replace_allocate(*awaiting_allocator))
    send(wire::Notice{"This PyTorch is not one that memtally knows, so its pinned tensors are not listed."});
  awaiting_allocator.reset();
  if (!real_allocate_pinned && module.find("_ZN2at6native17resize_bytes_cudaEPN3c1011StorageImplEm") &&
      module.imports("cudaHostAlloc"))
    awaiting_allocator = module;
}

MEMTALLY_ADAPTER kPinnedAdapter{consider_pinning, apply_pinning};

}  // namespace
}  // namespace memtally::probe::torch
