#include "probe/adapters/python/small_objects.hpp"

#include <cstring>
#include <string_view>
#include <utility>

#include "probe/adapters/python/cycle_collector.hpp"
#include "probe/hooks/heap/recording.hpp"
#include "probe/runtime/emit.hpp"
#include "probe/runtime/imports/field.hpp"
#include "probe/runtime/late_start.hpp"
#include "probe/runtime/rss_snapshots.hpp"
#include "unwind/readable.hpp"
#include "wire/notice.hpp"
#include "wire/python_events.hpp"

namespace memtally::probe::python {
namespace {

/// PyMemAllocatorEx.
struct Allocator {
  void* context;
  void* (*allocate)(void* context, size_t bytes);
  void* (*allocate_zeroed)(void* context, size_t count, size_t size);
  void* (*resize)(void* context, void* block, size_t bytes);
  void (*release)(void* context, void* block);
};
/// PyMemAllocatorDomain. The blocks of the first hold the items of lists and the like.
enum Domain : int { kMemory = 1, kObjects = 2 };

constinit Allocator real_allocators[kObjects + 1]{};
/// pymalloc passes larger requests on to malloc. mimalloc serves all sizes.
constexpr size_t kMaxPymallocBytes = 512;
constinit size_t max_object_bytes = 0;
constinit WatchedBlocks sampled_objects;

struct ObjectSampler {
  size_t skip_bytes = 0;
  bool has_drawn = false;
  const char* untyped = nullptr;  ///< The last sample, if it may be an object.
  size_t untyped_bytes = 0;
};
constinit thread_local ObjectSampler sampler;

bool can_read(const void* address, size_t bytes) {
  return unwind::is_readable(id_of(address), id_of(address) + bytes);
}

/// The name of `type`, or nothing if that is not the address of a type.
std::string_view name_if_type(const void* type) {
  using imports::field;
  constexpr uint64_t kIsMetaclass = 1U << 31;
  constexpr size_t kMaxNameBytes = 64;
  const size_t header = adopted.layout.object_header;
  const auto may_be_type = [&](const void* address) {
    return id_of(address) > UINT16_MAX && id_of(address) % 8 == 0 &&
           can_read(address, header + kTypeFlags + 8);
  };
  const auto type_of = [&](const void* object) { return field(object, header - 8); };
  if (!may_be_type(type) || !may_be_type(type_of(type))) return {};
  // Only `type` is its own type, and every metaclass leads to it.
  const void* root = type_of(type_of(type));
  if (root != type_of(type) && (!may_be_type(root) || type_of(root) != root)) return {};
  if (!(field<uint64_t>(type_of(type), header + kTypeFlags) & kIsMetaclass)) return {};
  const char* name = field<const char*>(type, header + kTypeName);
  return can_read(name, kMaxNameBytes) ? std::string_view(name, strnlen(name, kMaxNameBytes)) : "";
}

/// Empty if the block holds no object, as the keys of a dict do not.
std::string_view type_in(const char* block, size_t bytes) {
  const size_t header = adopted.layout.object_header;
  if (!sampled_objects.may_contain(block) || !can_read(block, bytes)) return {};
  // The cycle collector's links and a managed dict may each lie before the object.
  for (size_t offset = 0; offset <= 32 && offset + header <= bytes; offset += 16) {
    const std::string_view name = name_if_type(imports::field(block, offset + header - 8));
    if (!name.empty()) return name;
  }
  return {};
}

[[gnu::always_inline]] inline bool skip_object(size_t bytes) {
  if (bytes > max_object_bytes) return true;
  if (bytes >= sampler.skip_bytes || bytes >= connection.object_sample_bytes) [[unlikely]]
    return false;
  sampler.skip_bytes -= bytes + 1;
  return true;
}

/// For a block that skip_object did not take.
[[gnu::noinline]] void* sample_object(void* block, size_t bytes, Domain domain) {
  if (!is_recording()) {
    sampler.skip_bytes = connection.is_late ? wire::kFineObjectSampleBytes : SIZE_MAX;
    leave_if_late();
    return block;
  }
  if (bytes < connection.object_sample_bytes) {
    sampler.skip_bytes = draw_distance(connection.object_sample_bytes);
    if (!std::exchange(sampler.has_drawn, true) && skip_object(bytes)) return block;
  }
  if (!block) return block;
  stop_if_abandoned();
  const std::string_view type = sampler.untyped ? type_in(sampler.untyped, sampler.untyped_bytes) : "";
  sampler.untyped = domain == kObjects && bytes <= kMaxPymallocBytes ? static_cast<char*>(block) : nullptr;
  sampler.untyped_bytes = bytes;
  const WatchedBlocks::Note note{
      .size_bits = static_cast<uint8_t>(std::bit_width(std::max(bytes, connection.object_sample_bytes) - 1))};
  sampled_objects.add(block, note);
  count_sized_allocation(size_t{1} << note.size_bits);
  send_with_stack(wire::ObjectSampled{id_of(block), bytes, type});
  return block;
}

[[gnu::noinline]] void before_release(void* block) {
  if (has_collection_begun_or_ended()) report_collection();
  const auto note =
      block && sampled_objects.may_contain(block) ? sampled_objects.remove(block) : std::nullopt;
  if (!note || !is_recording()) return;
  before_sized_release(size_t{1} << note->size_bits);
  send(wire::ObjectFreed{id_of(block)});
}

// The usual way through each hook is a jump to the real function. The slow ways are functions of their own,
// so that it needs no frame.

template <Domain kDomain>
struct Hooks {
  static constexpr Allocator& real = real_allocators[kDomain];

  [[gnu::noinline]] static void* allocate_sampled(void* context, size_t bytes) {
    return sample_object(real.allocate(context, bytes), bytes, kDomain);
  }
  static void* allocate(void* context, size_t bytes) {
    return skip_object(bytes) ? real.allocate(context, bytes) : allocate_sampled(context, bytes);
  }

  static void* allocate_zeroed(void* context, size_t count, size_t size) {
    const size_t bytes = array_bytes(count, size);
    if (skip_object(bytes)) return real.allocate_zeroed(context, count, size);
    return sample_object(real.allocate_zeroed(context, count, size), bytes, kDomain);
  }

  static void* resize(void* context, void* block, size_t bytes) {
    if (sampled_objects.may_contain(block)) before_release(block);
    if (skip_object(bytes)) return real.resize(context, block, bytes);
    return sample_object(real.resize(context, block, bytes), bytes, kDomain);
  }

  [[gnu::noinline]] static void release_watched(void* context, void* block) {
    before_release(block);
    real.release(context, block);
  }
  static void release(void* context, void* block) {
    const bool is_watched = sampled_objects.may_contain(block) || has_collection_begun_or_ended();
    __builtin_expect(is_watched, false) ? release_watched(context, block) : real.release(context, block);
  }

  static void install(void (*get)(Domain, Allocator*), void (*set)(Domain, Allocator*)) {
    get(kDomain, &real);
    Allocator hooks{real.context, allocate, allocate_zeroed, resize, release};
    set(kDomain, &hooks);
  }

  /// If tracemalloc has wrapped the hooks since, they stay, and only forward.
  static void remove(void (*get)(Domain, Allocator*), void (*set)(Domain, Allocator*)) {
    Allocator current{};
    get(kDomain, &current);
    if (current.allocate == &allocate) set(kDomain, &real);
  }
};

}  // namespace

void watch_small_objects(const Interpreter& python) {
  const imports::LoadedModule module(reinterpret_cast<void*>(python.thread_state));
  void (*get)(Domain, Allocator*) = nullptr;
  void (*set)(Domain, Allocator*) = nullptr;
  const char* (*allocator_name)() = nullptr;
  const bool is_found = module.find("PyMem_GetAllocator", get) && module.find("PyMem_SetAllocator", set) &&
                        module.find("_PyMem_GetCurrentAllocatorName", allocator_name);
  // Up to 3.11, an interpreter that is started again still has the hooks.
  Allocator current{};
  if (is_found) get(kObjects, &current);
  if (current.allocate == &Hooks<kObjects>::allocate) return find_cycle_collector(python, module);
  const std::string_view name = is_found && allocator_name() ? allocator_name() : "";
  // The cycle collector of a free-threaded build must be able to tell that mimalloc has debug hooks.
  if (name.empty() || name == "mimalloc_debug") {
    return send(
        wire::Notice{"Python's allocator has been replaced or wrapped, so its small objects appear "
                     "only as their arenas."});
  }
  // With PYTHONMALLOC=malloc, every object is a heap block already.
  if (name.starts_with("malloc")) return;
  max_object_bytes = name == "mimalloc" ? SIZE_MAX : kMaxPymallocBytes;
  find_cycle_collector(python, module);
  // An earlier recording may have drawn a much longer distance.
  sampler = {};
  send(wire::ObjectSampled{});
  Hooks<kMemory>::install(get, set);
  Hooks<kObjects>::install(get, set);
}

void unwatch_small_objects(const Interpreter& python) {
  void (*get)(Domain, Allocator*) = nullptr;
  void (*set)(Domain, Allocator*) = nullptr;
  const imports::LoadedModule module(reinterpret_cast<void*>(python.thread_state));
  if (!module.find("PyMem_GetAllocator", get) || !module.find("PyMem_SetAllocator", set)) return;
  Hooks<kMemory>::remove(get, set);
  Hooks<kObjects>::remove(get, set);
  discard(&sampled_objects, sizeof sampled_objects);
}

}  // namespace memtally::probe::python
