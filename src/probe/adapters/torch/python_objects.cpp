#include "probe/adapters/torch/python_objects.hpp"

#include "probe/adapters/python/code_text.hpp"
#include "probe/runtime/emit.hpp"
#include "probe/runtime/imports/field.hpp"

namespace memtally::probe::torch {
namespace {

using imports::field;

constexpr size_t kObjectHeader = 16, kObjectType = 8, kItemCount = 16;
constexpr uint64_t kListFlag = 1 << 25, kTupleFlag = 1 << 26, kTextFlag = 1 << 28, kDictFlag = 1 << 29;

int (*next_in_dict)(const void* dictionary, intptr_t* position, const void** key, const void** value);
const void* (*list_item)(const void* list, intptr_t index);
const void* (*tuple_item)(const void* tuple, intptr_t index);
const void** (*dict_place)(const void* object);
int (*is_subtype)(const void* type, const void* base);
int (*stop_collector)();
int (*start_collector)();
const void* const* tensor_class;

bool has_flag(const void* object, uint64_t flag) {
  return object && (field<uint64_t>(field(object, kObjectType), kObjectHeader + python::kTypeFlags) & flag);
}

}  // namespace

bool find_python_functions(const python::Interpreter& interpreter) {
  const imports::LoadedModule python(reinterpret_cast<void*>(interpreter.thread_state));
  return interpreter.layout.object_header == kObjectHeader && python.find("PyDict_Next", next_in_dict) &&
         python.find("PyList_GetItem", list_item) && python.find("PyTuple_GetItem", tuple_item) &&
         python.find("_PyObject_GetDictPtr", dict_place) && python.find("PyType_IsSubtype", is_subtype) &&
         python.find("PyGC_Disable", stop_collector) && python.find("PyGC_Enable", start_collector);
}

bool find_tensor_class(const imports::LoadedModule& module) {
  return module.find("THPVariableClass", tensor_class);
}

std::string_view type_name(const void* object) {
  return object ? field<const char*>(field(object, kObjectType), kObjectHeader + python::kTypeName) : "";
}

std::string_view text_in(const void* object, std::span<char> scratch) {
  // An instance of a subclass keeps its characters elsewhere.
  const bool is_text = has_flag(object, kTextFlag) && type_name(object) == "str";
  return is_text ? python::text_of(python::adopted.layout, object, scratch) : "";
}

const void* attribute(const void* object, std::string_view name) {
  if (!object) return nullptr;
  // Python may make the dict only now, and that could start a collection, which runs finalizers.
  const bool was_collecting = stop_collector() != 0;
  const void** place = dict_place(object);
  if (was_collecting) start_collector();
  return place ? item(*place, name) : nullptr;
}

// A look-up by hash could call a key's __eq__, and these dicts are small.
const void* item(const void* dictionary, std::string_view key) {
  char scratch[32];
  for (Entries entries(dictionary); entries.next();) {
    if (has_flag(entries.key, kTextFlag) &&
        field<size_t>(entries.key, kObjectHeader + python::kTextLength) == key.size() &&
        text_in(entries.key, scratch) == key)
      return entries.value;
  }
  return nullptr;
}

const void* tensor_in(const void* object) {
  if (!object || !*tensor_class || !is_subtype(field(object, kObjectType), *tensor_class)) return nullptr;
  // Older releases put a flag first, which says whether the object owns the tensor.
  const bool has_owner_flag = field<uintptr_t>(object, kObjectHeader) <= 1;
  return field(object, kObjectHeader + (has_owner_flag ? sizeof(void*) : 0));
}

bool Entries::next() {
  if (has_flag(container_, kDictFlag)) return next_in_dict(container_, &position_, &key, &value);
  if (!has_flag(container_, kListFlag | kTupleFlag) || position_ >= field<intptr_t>(container_, kItemCount))
    return false;
  value = (has_flag(container_, kListFlag) ? list_item : tuple_item)(container_, position_++);
  return true;
}

}  // namespace memtally::probe::torch
