// Marks the tensors that autograd saves for the backward pass, and the gradients that it accumulates.
#pragma once

#include <string_view>

namespace memtally::probe::torch {

/// Called around each node that the backward pass evaluates. An end without a beginning does nothing.
void begin_autograd_node(std::string_view name);
void end_autograd_node();

/// Of a c10::TensorImpl. True if this PyTorch does not say.
bool needs_gradient(const void* implementation);

/// Marks the gradient of a c10::TensorImpl, if it has one.
void mark_gradient_of(const void* implementation);

}  // namespace memtally::probe::torch
