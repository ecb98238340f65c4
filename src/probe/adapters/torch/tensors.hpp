// Reads PyTorch's tensors without its headers, and links an allocation to the hook that describes it.
#pragma once

#include <cstdint>

namespace memtally::probe::torch {

/// Stands in for at::Tensor. Not trivially copyable, so it is returned through a hidden pointer. The probe
/// never copies or owns one.
struct Tensor {
  Tensor(const Tensor&);
  void* implementation;
};

/// An allocator's hook sets this, so that the maker of the tensor can say what the block holds.
extern constinit thread_local void* newest_storage [[gnu::visibility("hidden")]];

/// The address of the data of a c10::TensorImpl's storage. It is 0 if that has none, and until a new tensor
/// has shown that this PyTorch is laid out as expected. Unlike PyTorch's accessors it never throws or copies.
uint64_t storage_address(const void* implementation);

}  // namespace memtally::probe::torch
