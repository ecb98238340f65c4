// The hooks that turn PyTorch's CPU storage into buffers. A buffer's id is the address of its data.
#pragma once

#include "probe/runtime/imports/interception.hpp"

namespace memtally::probe::torch {

/// libc10's allocator: the bytes.
extern imports::Interception storage_calls;
/// libtorch_cpu's makers of tensors: dtype and shape.
extern imports::Interception tensor_calls;

/// Finds what the hooks of `tensor_calls` need in the same library. False if something is missing.
bool find_tensor_accessors(const imports::LoadedModule& module);

}  // namespace memtally::probe::torch
