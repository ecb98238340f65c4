#include "probe/adapters/torch/adapter.hpp"

#include <optional>

#include "probe/adapters/torch/operations.hpp"
#include "probe/adapters/torch/tensors.hpp"
#include "probe/runtime/emit.hpp"
#include "wire/notice.hpp"

namespace memtally::probe::torch {
namespace {

using imports::LoadedModule;
using Role = imports::Interception::Role;

/// libtorch_cpu, from its start until the next module's: only then have its constructors run.
constinit std::optional<LoadedModule> awaiting_callbacks;

}  // namespace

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

  const Role tensor_role = tensor_calls.consider(module);
  if (tensor_role == Role::second_copy || !module.find("_ZNK2at14RecordFunction4nameEv")) return;
  awaiting_callbacks = module;
  if (tensor_role == Role::library && find_tensor_accessors(module) && tensor_calls.is_imported_by(module))
    return;
  tensor_calls.give_up();
  send(wire::Notice{"This PyTorch is not one that memtally knows, so its tensors have no dtype or shape."});
}

void apply(const LoadedModule& module) {
  storage_calls.apply(module);
  tensor_calls.apply(module);
}

bool was_missed(const LoadedModule& module) { return storage_calls.was_missed(module); }

}  // namespace memtally::probe::torch
