#include "probe/adapters/torch/autograd.hpp"

#include <utility>

#include "probe/adapters/torch/tensors.hpp"
#include "probe/runtime/adapter.hpp"
#include "probe/runtime/emit.hpp"
#include "wire/torch_events.hpp"

namespace memtally::probe::torch {
namespace {

using imports::Hook;

void (*real_save)(const Tensor* saved, const Tensor* tensor, bool is_output, bool is_in_place);
Tensor* (*real_mutable_gradient)(void* implementation);
const Tensor* (*gradient_of)(const void* implementation);
bool (*requires_gradient)(const void* implementation);

constinit thread_local bool is_accumulating = false;
/// The node that accumulates its gradient keeps it alive.
constinit thread_local const void* accumulated_leaf = nullptr;

/// The constructor of a SavedVariable, whose first member is the tensor. A hook takes that away, as
/// checkpointing and offloading do.
void save(const Tensor* saved, const Tensor* tensor, bool is_output, bool is_in_place) {
  const uint64_t address = storage_address(tensor->implementation);
  real_save(saved, tensor, is_output, is_in_place);
  if (!address) return;
  const bool is_kept = storage_address(saved->implementation) == address;
  send(wire::TensorMarked{address, is_kept ? wire::Mark::saved : wire::Mark::packed});
}

Tensor* mutable_gradient(void* implementation) {
  if (std::exchange(is_accumulating, false)) accumulated_leaf = implementation;
  return real_mutable_gradient(implementation);
}

constexpr Hook kSaveHooks[] = {
    Hook::of<real_save, save>("_ZN5torch8autograd13SavedVariableC1ERKN2at6TensorEbb")};
constexpr Hook kGradientHooks[] = {
    Hook::of<real_mutable_gradient, mutable_gradient>("_ZN3c1010TensorImpl12mutable_gradEv")};
constinit imports::Interception save_calls(kSaveHooks);
constinit imports::Interception gradient_calls(kGradientHooks);

void consider_autograd(const imports::LoadedModule& module) {
  save_calls.consider(module);
  if (gradient_calls.consider(module) != imports::Interception::Role::library) return;
  module.find("_ZNK3c1010TensorImpl4gradEv", gradient_of);
  module.find("_ZNK3c1010TensorImpl13requires_gradEv", requires_gradient);
}

void apply_autograd(const imports::LoadedModule& module) {
  save_calls.apply(module);
  // Only autograd's own calls. A hook in Python may set the gradient of a tensor that it then drops.
  if (module.find(kSaveHooks[0].symbol)) gradient_calls.apply(module);
}

MEMTALLY_ADAPTER kAutogradAdapter{consider_autograd, apply_autograd};

}  // namespace

void begin_autograd_node(std::string_view name) {
  is_accumulating = name == "torch::autograd::AccumulateGrad";
  accumulated_leaf = nullptr;
}

void end_autograd_node() {
  is_accumulating = false;
  if (accumulated_leaf) mark_gradient_of(std::exchange(accumulated_leaf, nullptr));
}

bool needs_gradient(const void* implementation) {
  return !requires_gradient || requires_gradient(implementation);
}

void mark_gradient_of(const void* implementation) {
  const uint64_t leaf = storage_address(implementation);
  if (!leaf || !gradient_of) return;
  if (const uint64_t gradient = storage_address(gradient_of(implementation)->implementation))
    send(wire::TensorMarked{gradient, wire::Mark::gradient, leaf});
}

}  // namespace memtally::probe::torch
