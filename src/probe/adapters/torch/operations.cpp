#include "probe/adapters/torch/operations.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <string_view>

#include "probe/adapters/torch/autograd.hpp"
#include "probe/adapters/torch/models.hpp"
#include "probe/runtime/adapter.hpp"
#include "probe/runtime/emit.hpp"
#include "probe/runtime/late_start.hpp"
#include "wire/annotations.hpp"

namespace memtally::probe::torch {
namespace {

/// An empty std::unique_ptr<ObserverContext>: not trivially copyable, so returned through a hidden pointer.
struct NoContext {
  NoContext() = default;
  NoContext(const NoContext&);
  void* pointer = nullptr;
};

constexpr uint8_t kFunctionScope = 0, kUserScope = 7;

/// at::RecordFunctionCallback. After the scopes come requests for inputs and the like, all left off.
struct Callback {
  NoContext (*start)(const void* record);
  void (*end)(const void* record, void* context);
  double probability = 1.0;
  std::array<bool, 104> scopes{};
};

/// Room for at::StepCallbacks, which holds the first few pairs of functions in itself.
struct ActiveCallbacks {
  ActiveCallbacks(const ActiveCallbacks&);
  std::array<void*, 64> words;
};

constexpr std::string_view kBackwardPrefix = "autograd::engine::evaluate_function: ";
constexpr std::string_view kOptimizerStepPrefix = "Optimizer.step#";

const char* (*name_of)(const void* record);

/// The records of this thread's reported operations. Only backward passes nest, as checkpointing makes them.
struct OpenOperations {
  std::array<const void*, 6> records;
  size_t count;
  bool began_with_backward;
  const void* optimizer_step;  ///< The outermost, since one optimizer may wrap another.
};
constinit thread_local OpenOperations open_operations{};

uint64_t (*add_callback)(Callback);
void (*remove_callback)(uint64_t handle);
constinit std::array<std::atomic<uint64_t>, 2> callback_handles{};

/// Any callback slows every operation, so they go once a late probe has left. The probe leaves from inside
/// malloc, where PyTorch may hold the lock on its callbacks. Here it does not.
bool has_probe_left() {
  if (!connection.is_late || has_late_hooks.load(std::memory_order_relaxed)) return false;
  for (std::atomic<uint64_t>& each : callback_handles) {
    if (const uint64_t handle = each.exchange(0)) remove_callback(handle);
  }
  return true;
}

/// Autograd records its own detaching under bare names.
bool is_operation(std::string_view name) {
  return name.find("::") != std::string_view::npos || name == "detach" || name == "detach_";
}

// A phase may end out of order, or on another thread.
NoContext begin_phase(const void* record) {
  const std::string_view name = name_of(record);
  if (!open_operations.optimizer_step && name.starts_with(kOptimizerStepPrefix))
    open_operations.optimizer_step = record;
  send_with_stack(wire::OperationBegin{
      .time_ns = monotonic_ns(), .name = name, .is_phase = true, .token = id_of(record)});
  return {};
}

void end_phase(const void* record, void*) {
  const uint64_t now_ns = monotonic_ns();
  send(wire::OperationEnd{now_ns, id_of(record)});
  if (record != open_operations.optimizer_step) return;
  open_operations.optimizer_step = nullptr;
  send(wire::Step{now_ns});
  on_optimizer_step();
}

NoContext begin_function(const void* record) {
  if (has_probe_left()) return {};
  std::string_view name = name_of(record);
  if (!is_operation(name)) return begin_phase(record);  // A custom autograd function, or a compiled region.
  const bool is_backward = name.starts_with(kBackwardPrefix);
  if (open_operations.count >= (is_backward ? open_operations.records.size() : 1)) return {};
  if (open_operations.count == 0) open_operations.began_with_backward = is_backward;
  open_operations.records[open_operations.count++] = record;
  if (is_backward) {
    name.remove_prefix(kBackwardPrefix.size());
    begin_autograd_node(name);
  }
  on_operation();
  // An operation allocates a dozen small blocks for each tensor. Its record is a variable of the
  // dispatcher's.
  send_and_pin_stack(wire::OperationBegin{monotonic_ns(), name, is_backward ? "backward" : "forward"},
                     record);
  return {};
}

void end_function(const void* record, void*) {
  if (open_operations.count > 0 && open_operations.records[open_operations.count - 1] == record) {
    --open_operations.count;
    unpin_stack();
    end_autograd_node();
    send(wire::OperationEnd{monotonic_ns()});
  } else if (!is_operation(name_of(record))) {
    end_phase(record, nullptr);
  }
}

Callback callback_for(uint8_t scope) {
  Callback callback =
      scope == kUserScope ? Callback{begin_phase, end_phase} : Callback{begin_function, end_function};
  callback.scopes[scope] = true;
  return callback;
}

/// Registers the callback for this thread alone, where nothing can run it meanwhile, and asks PyTorch which
/// functions it would call. It has understood the structure only if it names both, in order.
bool is_understood(const imports::LoadedModule& module, uint8_t scope) {
  uint64_t (*add)(Callback) = nullptr;
  void (*remove)(uint64_t handle) = nullptr;
  ActiveCallbacks (*active_for)(uint8_t scope) = nullptr;
  if (!module.find("_ZN2at22addThreadLocalCallbackENS_22RecordFunctionCallbackE", add) ||
      !module.find("_ZN2at14removeCallbackEm", remove) ||
      !module.find("_ZN2at16getStepCallbacksENS_11RecordScopeE", active_for))
    return false;
  const Callback callback = callback_for(scope);
  const uint64_t handle = add(callback);
  const ActiveCallbacks active = active_for(scope);
  remove(handle);
  const std::array pair = {reinterpret_cast<void*>(callback.start), reinterpret_cast<void*>(callback.end)};
  constexpr size_t kFirstPair = 2;
  return std::equal(pair.begin(), pair.end(), active.words.begin() + kFirstPair);
}

void add_callbacks(bool is_on) {
  if (!is_on || !remove_callback) return;
  if (callback_handles[0] == 0) callback_handles[0] = add_callback(callback_for(kFunctionScope));
  if (callback_handles[1] == 0) callback_handles[1] = add_callback(callback_for(kUserScope));
}

MEMTALLY_ADAPTER kOperationsAdapter{.turn = add_callbacks};

}  // namespace

Origin current_origin() {
  const uint64_t module = innermost_module();
  using wire::Pass;
  if (open_operations.count > (open_operations.began_with_backward ? 0 : 1)) return {Pass::backward, module};
  return {module ? Pass::forward : open_operations.optimizer_step ? Pass::optimizer : Pass::none, module};
}

bool observe_operations(const imports::LoadedModule& module) {
  const ScopedIgnoreAllocations ignored;
  if (!module.find("_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE", add_callback) ||
      !module.find("_ZNK2at14RecordFunction4nameEv", name_of) || !is_understood(module, kFunctionScope) ||
      !is_understood(module, kUserScope))
    return false;
  module.find("_ZN2at14removeCallbackEm", remove_callback);
  // Another copy of the library, loaded after the first has gone, needs its own.
  for (std::atomic<uint64_t>& each : callback_handles) each = 0;
  add_callbacks(true);
  return true;
}

}  // namespace memtally::probe::torch
