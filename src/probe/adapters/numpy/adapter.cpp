// Reports NumPy's arrays as buffers, with dtype and shape.
//
// NumPy tells tracemalloc of every block of array data, in all threads, so those calls give the bytes. The
// array that the thread made last, while it has no data yet, gives the description.
#include <charconv>
#include <cstring>

#include "probe/adapters/python/interpreter.hpp"
#include "probe/runtime/adapter.hpp"
#include "probe/runtime/connection.hpp"
#include "probe/runtime/emit.hpp"
#include "probe/runtime/imports/field.hpp"
#include "wire/annotations.hpp"
#include "wire/notice.hpp"

namespace memtally::probe::numpy {
namespace {

using imports::field;
using imports::Hook;

constexpr unsigned kArrayDataDomain = 389047;
/// Offsets from the end of the object header, fixed by NumPy's C ABI in versions 1 and 2.
constexpr size_t kArrayData = 0, kArrayRank = 8, kArrayShape = 16, kArrayBase = 32, kArrayDtype = 40,
                 kDtypeKind = 8;

int (*real_track)(unsigned domain, uintptr_t address, size_t bytes);
int (*real_untrack)(unsigned domain, uintptr_t address);
int (*real_set_item)(void* dictionary, const char* key, void* value);
void* (*capsule_pointer)(void* capsule, const char* name);
void* (*real_new_array)(void* type, intptr_t items);
void (*real_free_array)(void* array);
size_t object_header;
const void* array_type;

/// A thread's newest array may be freed by any thread, so it counts only while it is also listed here.
const void* living_arrays[256];
constinit thread_local const void* newest_array = nullptr;

const void** listing_of(const void* array) {
  return &living_arrays[reinterpret_cast<uintptr_t>(array) * 0x9e3779b97f4a7c15 >> 56];
}

void* new_array(void* type, intptr_t items) {
  void* array = real_new_array(type, items);
  newest_array = array;
  __atomic_store_n(listing_of(array), array, __ATOMIC_RELAXED);
  return array;
}

void free_array(void* array) {
  if (__atomic_load_n(listing_of(array), __ATOMIC_RELAXED) == array)
    __atomic_store_n(listing_of(array), nullptr, __ATOMIC_RELAXED);
  real_free_array(array);
}

/// The array that is waiting for its data, or null.
const void* take_unfinished_array() {
  const void* array = newest_array;
  newest_array = nullptr;
  const bool is_alive = array && __atomic_load_n(listing_of(array), __ATOMIC_RELAXED) == array;
  return is_alive && !field(array, object_header + kArrayData) ? array : nullptr;
}

/// Numbers are named by their bits, as "f32" is; text and records as NumPy names them, as "U10" is.
std::string_view dtype_name(char kind, size_t item_bytes, std::span<char, 24> room) {
  switch (kind) {
    case 'b':
      return "bool";
    case 'O':
      return "object";
    case 'M':
      return "datetime64";
    case 'm':
      return "timedelta64";
    case 'T':
      return "string";
    default:
      room[0] = kind;
      const size_t number = std::strchr("iufc", kind) ? item_bytes * 8
                            : kind == 'U'             ? item_bytes / 4
                                                      : item_bytes;
      return {room.data(), std::to_chars(&room[1], room.data() + room.size(), number).ptr};
  }
}

bool describe(const void* array, wire::BufferCreated& buffer, std::span<char, 24> room) {
  const void* dtype = field(array, object_header + kArrayDtype);
  const std::span shape(field<const int64_t*>(array, object_header + kArrayShape),
                        field<int>(array, object_header + kArrayRank));
  if (!dtype || (!shape.empty() && !shape.data())) return false;
  uint64_t items = 1;
  for (const int64_t extent : shape) items *= extent;
  // An empty array is given one byte, or one item, which says nothing about its type.
  if (items != 0 && buffer.bytes % items != 0) return false;
  if (items != 0)
    buffer.dtype = dtype_name(field<char>(dtype, object_header + kDtypeKind), buffer.bytes / items, room);
  buffer.has_shape = true;
  buffer.shape = shape;
  return true;
}

uint64_t item_count(const void* array) {
  const auto* shape = field<const int64_t*>(array, object_header + kArrayShape);
  uint64_t items = 1;
  for (int axis = 0; shape && axis < field<int>(array, object_header + kArrayRank); ++axis)
    items *= shape[axis];
  return items;
}

/// Reports the arrays that nothing keeps but one of the newest views, of at most a quarter of their items.
/// The thread must hold the GIL.
void report_pinned_arrays() {
  for (const void*& view : living_arrays) {
    const void* base = view ? field(view, object_header + kArrayBase) : nullptr;
    if (!base || field(base, object_header - 8) != array_type || field<uint32_t>(base, 0) != 1) continue;
    const auto dtype_of = [](const void* array) { return field(array, object_header + kArrayDtype); };
    if (dtype_of(view) == dtype_of(base) && item_count(view) <= item_count(base) / 4)
      send(wire::BufferPinned{wire::Source::numpy, id_of(field(base, object_header + kArrayData))});
    view = nullptr;
  }
}

int track(unsigned domain, uintptr_t address, size_t bytes) {
  if (domain == kArrayDataDomain && address) {
    wire::BufferCreated buffer{.source = wire::Source::numpy, .id = address, .bytes = bytes};
    char room[24];
    const void* array = take_unfinished_array();
    // A block that was resized in place is tracked anew, without having been untracked.
    buffer.is_resized = !array || !describe(array, buffer, room);
    if (buffer.is_resized) send(wire::BufferDestroyed{wire::Source::numpy, address});
    send_with_stack(buffer);
    // Only a thread that is making an array is sure to hold the GIL, and a free-threaded build has none.
    constexpr size_t kMinPinnedBytes = 16 << 10, kHeaderWithGil = 16;
    if (array && bytes >= kMinPinnedBytes && object_header == kHeaderWithGil) report_pinned_arrays();
  }
  return real_track(domain, address, bytes);
}

int untrack(unsigned domain, uintptr_t address) {
  if (domain == kArrayDataDomain && address) send(wire::BufferDestroyed{wire::Source::numpy, address});
  return real_untrack(domain, address);
}

/// `api` is the table that NumPy publishes for extension modules.
void watch_arrays(void* const* api) {
  const unsigned abi_major = reinterpret_cast<unsigned (*)()>(api[0])() >> 24;
  if (abi_major != 1 && abi_major != 2)
    return send(
        wire::Notice{"This NumPy is newer than memtally knows, so its arrays have no dtype or shape."});
  if (real_new_array) return;
  array_type = api[2];
  auto& allocate = field<decltype(real_new_array)>(api[2], object_header + python::kTypeAlloc);
  auto& release = field<decltype(real_free_array)>(api[2], object_header + python::kTypeDealloc);
  real_new_array = allocate;
  real_free_array = release;
  // These stay when a late probe leaves, so that no array in `living_arrays` is freed unseen.
  __atomic_store_n(&release, &free_array, __ATOMIC_RELEASE);
  __atomic_store_n(&allocate, &new_array, __ATOMIC_RELEASE);
}

/// The table of a NumPy that has been imported already, or null. It begins with a function, a gap, and the
/// types of arrays and dtypes.
void* const* find_api(const unwind::Module& module) {
  const auto is_type = [&](const void* type, std::string_view name) {
    if (!module.contains(id_of(type)) || id_of(type) % 8 != 0 ||
        module.readable_bytes(id_of(type)) < object_header + python::kTypeFlags + 8)
      return false;
    constexpr uint64_t kIsReady = 1 << 12;
    const char* found = field<const char*>(type, object_header + python::kTypeName);
    return module.readable_bytes(id_of(found)) > name.size() &&
           std::memcmp(found, name.data(), name.size() + 1) == 0 &&
           (field<uint64_t>(type, object_header + python::kTypeFlags) & kIsReady);
  };
  for (const auto& segment : module.segments) {
    if (segment.p_type != PT_LOAD || !(segment.p_flags & PF_W) || segment.p_vaddr % 8 != 0) continue;
    void* const* const words = reinterpret_cast<void* const*>(module.bias + segment.p_vaddr);
    for (size_t index = 0; index + 4 <= segment.p_filesz / sizeof(void*); ++index) {
      if (!is_type(words[index + 2], "numpy.ndarray") || !is_type(words[index + 3], "numpy.dtype")) continue;
      const auto* code = module.segment_at(id_of(words[index]));
      if (code && (code->p_flags & PF_X)) return words + index;
    }
  }
  return nullptr;
}

int set_item(void* dictionary, const char* key, void* value) {
  if (value && std::strcmp(key, "_ARRAY_API") == 0)
    if (void* api = capsule_pointer(value, nullptr)) watch_arrays(static_cast<void**>(api));
  return real_set_item(dictionary, key, value);
}

constexpr Hook kHooks[] = {Hook::of<real_track, track>("PyTraceMalloc_Track"),
                           Hook::of<real_untrack, untrack>("PyTraceMalloc_Untrack"),
                           Hook::of<real_set_item, set_item>("PyDict_SetItemString")};
constinit imports::Interception python_calls(kHooks);

/// Hooks the module if it is NumPy's core.
void apply(const imports::LoadedModule& module) {
  const python::Interpreter* interpreter = python::interpreter();
  if (!interpreter || !module.find("PyInit__multiarray_umath")) return;
  const imports::LoadedModule python(reinterpret_cast<void*>(interpreter->thread_state));
  if (!python_calls.is_imported_by(module) || !python.find("PyCapsule_GetPointer", capsule_pointer))
    return send(wire::Notice{
        "This build of NumPy is not one that memtally knows, so its arrays appear as plain bytes."});
  object_header = interpreter->layout.object_header;
  python_calls.consider(python);
  python_calls.apply(module);
  if (void* const* api = connection.is_late && !real_new_array ? find_api(module.extent()) : nullptr)
    watch_arrays(api);
}

MEMTALLY_ADAPTER kAdapter{.apply = apply};

}  // namespace

}  // namespace memtally::probe::numpy
