// Reports the blocks of Apache Arrow's memory pools, which lie behind pyarrow, pandas and datasets.
//
// Arrow has a private mimalloc or jemalloc, so its blocks never reach malloc. Each is recorded in the host's
// heap as if it had, and in the heap "arrow". The pools' methods are virtual, so the hooks go into the table
// of whichever pool the library hands out.
#include <algorithm>
#include <cstring>

#include "probe/hooks/heap/recording.hpp"
#include "probe/runtime/adapter.hpp"
#include "probe/runtime/named_heap.hpp"
#include "wire/notice.hpp"

namespace memtally::probe::arrow {
namespace {

using imports::Hook;
using imports::LoadedModule;

/// Stands in for arrow::Status. It is not trivially copyable, so it is returned through a hidden pointer.
struct Status {
  Status(const Status& other) : error(other.error) {}  // NOLINT(modernize-use-equals-default)
  void* error;
};
struct Pool {
  void** methods;
};

/// The places of the methods in a pool's table.
struct Slots {
  size_t allocate, reallocate, free;
} slots;

constinit NamedHeap arrow_heap("arrow");

/// The hooks for one class of pool. The system's pool calls malloc, so the host's heap has its blocks
/// already.
template <int kClass>
struct PoolHooks {
  static inline Status (*real_allocate)(Pool*, int64_t bytes, int64_t alignment, void** block);
  static inline Status (*real_reallocate)(Pool*, int64_t old_bytes, int64_t bytes, int64_t alignment,
                                          void** block);
  static inline void (*real_free)(Pool*, void* block, int64_t bytes, int64_t alignment);
  static inline bool calls_malloc;
  static inline constinit std::atomic<void**> hooked;

  // All empty blocks have one address, and take no memory.
  static Status allocate(Pool* pool, int64_t bytes, int64_t alignment, void** block) {
    const unwind::Registers caller = unwind::caller();
    arrow_heap.replace_arenas_of(reinterpret_cast<void*>(real_allocate));
    Status status = real_allocate(pool, bytes, alignment, block);
    if (bytes <= 0) return status;
    if (!calls_malloc) record_allocation(status.error ? nullptr : *block, bytes, caller);
    if (!status.error) arrow_heap.record_alloc(*block, bytes);
    return status;
  }

  static Status reallocate(Pool* pool, int64_t old_bytes, int64_t bytes, int64_t alignment, void** block) {
    const unwind::Registers caller = unwind::caller();
    arrow_heap.replace_arenas_of(reinterpret_cast<void*>(real_allocate));
    void* const old = old_bytes > 0 ? *block : nullptr;
    if (old) arrow_heap.record_free(old);
    const ThreadState* thread = calls_malloc ? nullptr : begin_resize(old, bytes);
    Status status = real_reallocate(pool, old_bytes, bytes, alignment, block);
    if (!calls_malloc) end_resize(thread, old, status.error || bytes <= 0 ? nullptr : *block, bytes, caller);
    if (const int64_t held = status.error ? old_bytes : bytes; held > 0)
      arrow_heap.record_alloc(*block, held);
    return status;
  }

  static void free(Pool* pool, void* block, int64_t bytes, int64_t alignment) {
    if (bytes > 0 && !calls_malloc) record_release(block);
    if (bytes > 0) arrow_heap.record_free(block);
    real_free(pool, block, bytes, alignment);
  }

  /// False if these hooks serve another class.
  static bool install(void** methods) {
    if (hooked.load()) return hooked.load() == methods;
    hooked.store(methods);
    const LoadedModule module(methods);
    // The name of the class is in its type_info. A distribution may link Arrow to a shared allocator.
    const char* name = static_cast<const char* const*>(methods[-1])[1];
    calls_malloc = std::strstr(name, "System") || module.imports("mallocx") || module.imports("mi_free");
    const auto hook = [&]<class Method>(size_t slot, Method*& real, Method* replacement) {
      real = reinterpret_cast<Method*>(methods[slot]);
      module.rebind(&methods[slot], reinterpret_cast<void*>(replacement));
    };
    real_allocate = reinterpret_cast<decltype(real_allocate)>(methods[slots.allocate]);
    // No block may be recorded before its free can be.
    hook(slots.free, real_free, &free);
    hook(slots.reallocate, real_reallocate, &reallocate);
    hook(slots.allocate, real_allocate, &allocate);
    return true;
  }
};

Pool* watch(Pool* pool) {
  // Arrow has up to three classes in use.
  void** const methods = pool->methods;
  if (methods == PoolHooks<0>::hooked || methods == PoolHooks<1>::hooked || methods == PoolHooks<2>::hooked)
    return pool;
  // Their tables share a page, which only one thread may unseal at a time. Another's turn comes at its next
  // call.
  static constinit std::atomic<bool> is_installing;
  if (!is_recording() || is_installing.exchange(true)) return pool;
  PoolHooks<0>::install(methods) || PoolHooks<1>::install(methods) || PoolHooks<2>::install(methods);
  is_installing.store(false);
  return pool;
}

Pool* (*real_default_pool)();
Pool* (*real_system_pool)();
Status (*real_mimalloc_pool)(Pool**);
Status (*real_jemalloc_pool)(Pool**);

Pool* default_pool() { return watch(real_default_pool()); }
Pool* system_pool() { return watch(real_system_pool()); }

template <auto& kReal>
Status optional_pool(Pool** pool) {
  Status status = kReal(pool);
  if (!status.error) watch(*pool);
  return status;
}

constexpr Hook kPoolHooks[] = {Hook::of<real_default_pool, default_pool>("_ZN5arrow19default_memory_poolEv"),
                               Hook::of<real_system_pool, system_pool>("_ZN5arrow18system_memory_poolEv"),
                               Hook::of<real_mimalloc_pool, optional_pool<real_mimalloc_pool>>(
                                   "_ZN5arrow20mimalloc_memory_poolEPPNS_10MemoryPoolE"),
                               Hook::of<real_jemalloc_pool, optional_pool<real_jemalloc_pool>>(
                                   "_ZN5arrow20jemalloc_memory_poolEPPNS_10MemoryPoolE")};
constinit imports::Interception pool_calls(kPoolHooks);

/// Arrow exports one class of pool with its methods, whose mangled names fix their parameters. Its table
/// shows where every pool has them. False if one is missing.
bool find_slots(const LoadedModule& module) {
  constexpr size_t kBeforeMethods = 2, kMaxSlots = 8;
  void** table = nullptr;
  if (!module.find("_ZTVN5arrow15ProxyMemoryPoolE", table)) return false;
  const auto find = [&](const char* symbol, size_t& slot) {
    const std::span methods(table + kBeforeMethods, kMaxSlots);
    const void* method = module.find(symbol);
    slot = std::ranges::find(methods, method) - methods.begin();
    return method && slot < kMaxSlots;
  };
  return find("_ZN5arrow15ProxyMemoryPool8AllocateEllPPh", slots.allocate) &&
         find("_ZN5arrow15ProxyMemoryPool10ReallocateElllPPh", slots.reallocate) &&
         find("_ZN5arrow15ProxyMemoryPool4FreeEPhll", slots.free);
}

void consider(const LoadedModule& module) {
  if (pool_calls.consider(module) != imports::Interception::Role::library || find_slots(module)) return;
  pool_calls.give_up();
  send(
      wire::Notice{"This Arrow is not one that memtally knows, so its memory appears under its allocator "
                   "and not under the lines that asked for it."});
}

MEMTALLY_ADAPTER kAdapter{consider, [](const LoadedModule& module) { pool_calls.apply(module); }};

}  // namespace
}  // namespace memtally::probe::arrow
