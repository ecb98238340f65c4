// Reports PyTorch's CPU tensors as buffers, and gives the tensors of every allocator their dtype and shape.
//
// A function is hooked by its mangled name, which fixes its parameters. What a version lacks is left out,
// with a warning. A buffer's id is the address of its data.
#include "probe/adapters/torch/tensors.hpp"

#include <algorithm>
#include <array>
#include <optional>

#include "probe/adapters/torch/operations.hpp"
#include "probe/runtime/adapter.hpp"
#include "probe/runtime/emit.hpp"
#include "probe/runtime/imports/field.hpp"
#include "unwind/readable.hpp"
#include "wire/annotations.hpp"
#include "wire/notice.hpp"

namespace memtally::probe::torch {

constinit thread_local void* newest_storage = nullptr;

namespace {

using imports::field;
using imports::Hook;
using imports::LoadedModule;
using Role = imports::Interception::Role;

// Stand-ins that are passed and returned as PyTorch's types are.
struct Extents {
  const int64_t* data;
  size_t count;
};
using OptionalFormat = uint16_t;

struct Dtype {
  std::string_view name;
  uint8_t bytes;
};
/// In the order of c10::ScalarType, which saved models depend on.
constexpr std::array<Dtype, 48> kDtypes = {{
    {"u8", 1},         {"i8", 1},         {"i16", 2},       {"i32", 4},     {"i64", 8},
    {"f16", 2},        {"f32", 4},        {"f64", 8},       {"c32", 4},     {"c64", 8},
    {"c128", 16},      {"bool", 1},       {"qint8", 1},     {"quint8", 1},  {"qint32", 4},
    {"bf16", 2},       {"quint4x2", 1},   {"quint2x4", 1},  {"bits1x8", 1}, {"bits2x4", 1},
    {"bits4x2", 1},    {"bits8", 1},      {"bits16", 2},    {"f8e5m2", 1},  {"f8e4m3fn", 1},
    {"f8e5m2fnuz", 1}, {"f8e4m3fnuz", 1}, {"u16", 2},       {"u32", 4},     {"u64", 8},
    {"u1", 1},         {"u2", 1},         {"u3", 1},        {"u4", 1},      {"u5", 1},
    {"u6", 1},         {"u7", 1},         {"i1", 1},        {"i2", 1},      {"i3", 1},
    {"i4", 1},         {"i5", 1},         {"i6", 1},        {"i7", 1},      {"f8e8m0fnu", 1},
    {"f4e2m1fnx2", 1}, {"bc32", 4},       {"f8e5m3fnu", 1},
}};

void* (*real_allocate)(size_t bytes);
void (*real_release)(void* data);
Tensor (*real_empty)(Extents, void* allocator, uint64_t keys, int8_t dtype, OptionalFormat);
Tensor (*real_empty_strided)(Extents, Extents strides, void* allocator, uint64_t keys, int8_t dtype);
void* (*real_resize)(void* tensor, Extents, OptionalFormat);
void* (*real_set_storage)(void* tensor, void* storage, int64_t offset, Extents, Extents strides);
decltype(real_resize) real_cuda_resize;
decltype(real_set_storage) real_cuda_set_storage;
Tensor (*real_view)(void* tensor, Extents);
// From PyTorch's stable C interface. Each returns 0 on success.
int32_t (*get_dtype)(void* tensor, int32_t* dtype);
int32_t (*get_data)(void* tensor, void** data);
int32_t (*get_storage_bytes)(void* tensor, int64_t* bytes);

constinit thread_local void* bare_storage = nullptr;  ///< The last one over which plain bytes were laid.

Dtype dtype_numbered(int number) {
  return static_cast<size_t>(number) < kDtypes.size() ? kDtypes[number] : Dtype{};
}

Dtype dtype_of(void* tensor) {
  int32_t number = 0;
  return get_dtype(tensor, &number) == 0 ? dtype_numbered(number) : Dtype{};
}

void describe(void* data, Dtype dtype, Extents shape) {
  send(wire::BufferDescribed{.source = wire::Source::torch,
                             .id = id_of(data),
                             .dtype = dtype.name,
                             .has_shape = true,
                             .shape = {shape.data, shape.count}});
}

void* allocate(size_t bytes) {
  void* data = newest_storage = real_allocate(bytes);
  if (!data) return data;
  const auto [pass, module] = current_origin();
  send_with_stack(wire::BufferCreated{
      .source = wire::Source::torch, .id = id_of(data), .bytes = bytes, .pass = pass, .module = module});
  return data;
}

void release(void* data) {
  if (data) send(wire::BufferDestroyed{wire::Source::torch, id_of(data)});
  real_release(data);
}

// Offsets in c10::TensorImpl, and then in c10::StorageImpl.
constexpr size_t kTensorStorage = 16, kStorageData = 16;
enum class TensorLayout : uint8_t { untested, expected, unknown };
constinit std::atomic<TensorLayout> tensor_layout = TensorLayout::untested;

void test_layout(const void* implementation) {
  const char* storage = field<const char*>(implementation, kTensorStorage);
  const bool is_expected =
      unwind::is_readable(id_of(storage), id_of(storage) + kStorageData + sizeof(void*)) &&
      field(storage, kStorageData) == newest_storage;
  tensor_layout = is_expected ? TensorLayout::expected : TensorLayout::unknown;
  if (!is_expected)
    send(wire::Notice{"This PyTorch is not one that memtally knows, so its tensors have no roles."});
}

/// For a new tensor whose data no hook has seen.
void notice_unknown_allocator(uint64_t keys, Extents shape) {
  // The lowest bits of a c10::DispatchKeySet are its back end.
  constexpr uint64_t kBackEnds = 3, kCudaBackEnd = 2;
  static constinit std::atomic<bool> has_told;
  if ((keys & kBackEnds) != kCudaBackEnd || std::ranges::count(std::span(shape.data, shape.count), 0) != 0 ||
      has_told.exchange(true))
    return;
  send(
      wire::Notice{"PyTorch's CUDA tensors come from an allocator that memtally does not know, or caching is "
                   "off, so they appear only as the device's plain blocks."});
}

void describe_new(const Tensor& tensor, uint64_t keys, int dtype, Extents shape) {
  if (!newest_storage) return notice_unknown_allocator(keys, shape);
  if (tensor_layout.load(std::memory_order_relaxed) == TensorLayout::untested)
    test_layout(tensor.implementation);
  describe(newest_storage, dtype_numbered(dtype), shape);
}

// These act afterwards, so an exception that skips them leaves nothing behind. The result is never copied,
// or the probe would not link.
Tensor empty(Extents shape, void* allocator, uint64_t keys, int8_t dtype, OptionalFormat format) {
  newest_storage = nullptr;
  Tensor tensor = real_empty(shape, allocator, keys, dtype, format);
  describe_new(tensor, keys, dtype, shape);
  return tensor;
}

Tensor empty_strided(Extents shape, Extents strides, void* allocator, uint64_t keys, int8_t dtype) {
  newest_storage = nullptr;
  Tensor tensor = real_empty_strided(shape, strides, allocator, keys, dtype);
  describe_new(tensor, keys, dtype, shape);
  return tensor;
}

// Many operations begin with an empty result and resize it.
template <auto& kReal>
void* resize(void* tensor, Extents shape, OptionalFormat format) {
  newest_storage = nullptr;
  void* result = kReal(tensor, shape, format);
  if (newest_storage) describe(newest_storage, dtype_of(tensor), shape);
  return result;
}

// torch.load reads bare storage, and lays a tensor over it afterwards.
template <auto& kReal>
void* set_storage(void* tensor, void* storage, int64_t offset, Extents shape, Extents strides) {
  void* result = kReal(tensor, storage, offset, shape, strides);
  const Dtype dtype = dtype_of(tensor);
  int64_t bytes = dtype.bytes, storage_bytes = 0;
  for (size_t index = 0; index < shape.count; ++index) bytes *= shape.data[index];
  void* data = nullptr;
  if (bytes == 0 || get_storage_bytes(tensor, &storage_bytes) != 0 || bytes != storage_bytes ||
      get_data(tensor, &data) != 0)
    return result;
  send_with_stack(wire::BufferAdopted{wire::Source::torch, id_of(data), static_cast<uint64_t>(bytes)});
  describe(data, dtype, shape);
  bare_storage = dtype.name == "u8" ? data : nullptr;
  return result;
}

// safetensors lays bytes over a part of its file, views them as their dtype, and then gives them their shape.
Tensor view(void* tensor, Extents shape) {
  void* data = nullptr;
  // The extent -1 stands for whatever is left.
  const bool is_known = bare_storage && std::ranges::count(std::span(shape.data, shape.count), -1) == 0;
  if (is_known && get_data(tensor, &data) == 0 && data == bare_storage)
    describe(data, dtype_of(tensor), shape);
  bare_storage = nullptr;
  return real_view(tensor, shape);
}

/// libc10's allocator gives the bytes.
constexpr Hook kStorageHooks[] = {Hook::of<real_allocate, allocate>("_ZN3c109alloc_cpuEm"),
                                  Hook::of<real_release, release>("_ZN3c108free_cpuEPv")};

/// libtorch_cpu's makers of tensors give the dtype and the shape.
constexpr Hook kTensorHooks[] = {
    Hook::of<real_empty_strided, empty_strided>(
        "_ZN2at6detail21empty_strided_genericEN3c108ArrayRefIlEES3_PNS1_"
        "9AllocatorENS1_14DispatchKeySetENS1_10ScalarTypeE"),
    Hook::of<real_empty, empty>("_ZN2at6detail13empty_genericEN3c108ArrayRefIlEEPNS1_9AllocatorENS1_"
                                "14DispatchKeySetENS1_10ScalarTypeESt8optionalINS1_12MemoryFormatEE"),
    Hook::of<real_resize, resize<real_resize>>(
        "_ZN2at6native7resize_ERKNS_6TensorEN3c108ArrayRefIlEESt8optionalINS4_12MemoryFormatEE"),
    Hook::of<real_set_storage, set_storage<real_set_storage>>(
        "_ZN2at6native16set_storage_cpu_ERNS_6TensorEN3c107StorageElNS3_8ArrayRefIlEES6_")};

/// libtorch_cuda calls the same makers, but has these of its own.
constexpr Hook kCudaTensorHooks[] = {
    Hook::of<real_cuda_resize, resize<real_cuda_resize>>(
        "_ZN2at6native12resize_cuda_ERKNS_6TensorEN3c108ArrayRefIlEESt8optionalINS4_12MemoryFormatEE"),
    Hook::of<real_cuda_set_storage, set_storage<real_cuda_set_storage>>(
        "_ZN2at6native17set_storage_cuda_ERNS_6TensorEN3c107StorageElNS3_8ArrayRefIlEES6_")};

constexpr Hook kViewHooks[] = {
    Hook::of<real_view, view>("_ZN2at6native4viewERKNS_6TensorEN3c108ArrayRefIlEE")};

constinit imports::Interception view_calls(kViewHooks);
constinit imports::Interception storage_calls(kStorageHooks);
constinit imports::Interception tensor_calls(kTensorHooks);
constinit imports::Interception cuda_tensor_calls(kCudaTensorHooks);

/// Finds what the hooks of `tensor_calls` need in the same library. False if something is missing.
bool find_tensor_accessors(const LoadedModule& module) {
  return module.find("aoti_torch_get_dtype", get_dtype) && module.find("aoti_torch_get_data_ptr", get_data) &&
         module.find("aoti_torch_get_storage_size", get_storage_bytes);
}

/// Holds libtorch_cpu until the next module is loaded, because only then have its constructors run.
constinit std::optional<LoadedModule> awaiting_callbacks;

void consider(const LoadedModule& module) {
  if (awaiting_callbacks && !observe_operations(*awaiting_callbacks))
    send(wire::Notice{
        "This PyTorch's callbacks are not as memtally expects, so its operations are not recorded."});
  awaiting_callbacks.reset();

  const Role storage_role = storage_calls.consider(module);
  if (storage_role == Role::library && !storage_calls.is_imported_by(module)) {
    storage_calls.give_up();
    send(wire::Notice{"This PyTorch calls its allocator directly, so its tensors appear as plain bytes."});
  } else if (storage_role == Role::second_copy) {
    send(wire::Notice{"A second copy of PyTorch is loaded. Its tensors appear as plain bytes."});
  }

  cuda_tensor_calls.consider(module);
  const Role tensor_role = tensor_calls.consider(module);
  if (tensor_role == Role::second_copy || !module.find("_ZNK2at14RecordFunction4nameEv")) return;
  awaiting_callbacks = module;
  view_calls.consider(module);
  if (tensor_role == Role::library && find_tensor_accessors(module) && tensor_calls.is_imported_by(module))
    return;
  tensor_calls.give_up();
  send(wire::Notice{"This PyTorch is not one that memtally knows, so its tensors have no dtype or shape."});
}

void apply(const LoadedModule& module) {
  storage_calls.apply(module);
  tensor_calls.apply(module);
  if (get_dtype && get_data && get_storage_bytes) cuda_tensor_calls.apply(module);
  view_calls.apply(module);
}

bool was_missed(const LoadedModule& module) { return storage_calls.was_missed(module); }

MEMTALLY_ADAPTER kAdapter{consider, apply, was_missed};

}  // namespace

uint64_t storage_address(const void* implementation) {
  if (!implementation || tensor_layout.load(std::memory_order_relaxed) != TensorLayout::expected) return 0;
  const void* storage = field(implementation, kTensorStorage);
  return storage ? id_of(field(storage, kStorageData)) : 0;
}

}  // namespace memtally::probe::torch
