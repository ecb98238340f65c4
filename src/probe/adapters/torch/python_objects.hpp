// Reads Python's containers and PyTorch's tensor objects. The thread must hold the GIL. Nothing here runs
// Python code or raises, and each function takes any object, or null.
#pragma once

#include <cstdint>
#include <string_view>

#include "probe/adapters/python/interpreter.hpp"
#include "probe/runtime/imports/loaded_module.hpp"

namespace memtally::probe::torch {

/// False if a function is missing, or if the interpreter has no GIL. Nothing else may be called then.
bool find_python_functions(const python::Interpreter& interpreter);
/// `module` is libtorch_python.
bool find_tensor_class(const imports::LoadedModule& module);

std::string_view type_name(const void* object);
/// Empty unless it is a str. It may point into `scratch`.
std::string_view text_in(const void* object, std::span<char> scratch);
/// An object's own attribute, or null. It looks at no class and no descriptor.
const void* attribute(const void* object, std::string_view name);
/// The value for a text in a dict, or null.
const void* item(const void* dictionary, std::string_view key);
/// The c10::TensorImpl of a torch.Tensor, or null.
const void* tensor_in(const void* object);

/// Steps through a dict, a list or a tuple. Only a dict has keys.
class Entries {
 public:
  explicit Entries(const void* container) : container_(container) {}
  bool next();
  const void* key = nullptr;
  const void* value = nullptr;

 private:
  const void* container_;
  intptr_t position_ = 0;
};

}  // namespace memtally::probe::torch
