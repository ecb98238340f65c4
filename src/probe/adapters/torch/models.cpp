#include "probe/adapters/torch/models.hpp"

#include <utility>

#include "probe/adapters/python/locals.hpp"
#include "probe/adapters/python/waits.hpp"
#include "probe/adapters/torch/autograd.hpp"
#include "probe/adapters/torch/python_objects.hpp"
#include "probe/adapters/torch/tensors.hpp"
#include "probe/runtime/adapter.hpp"
#include "probe/runtime/emit.hpp"
#include "wire/torch_events.hpp"

namespace memtally::probe::torch {
namespace {

using python::Function;
using wire::Mark;

/// Their first locals are `self, args, kwargs`, `self` and `args`.
constinit const Function kModuleCall{"_wrapped_call_impl", "/torch/nn/modules/module.py"};
constinit const Function kModuleMove{"_apply", "/torch/nn/modules/module.py"};
constinit const Function kOptimizerStep{"wrapper", "/torch/optim/optimizer.py"};

/// An argument can be a whole data set.
constexpr int kMaxModuleDepth = 32, kMaxContainerDepth = 3;
constexpr size_t kMaxModules = 100'000, kMaxContainedItems = 1'000;

bool reads_models;

struct ModuleFrame {
  bool operator==(const ModuleFrame&) const = default;

  const void* frame;
  const void* module;
  bool is_call;  ///< Otherwise it is being moved.
};

struct ModelWatch {
  bool has_run_operation;
  bool has_stepped;
  ModuleFrame outermost;   ///< At its last operation.
  size_t operations_left;  ///< Until that is read again.
};
constinit thread_local ModelWatch model_watch{};

/// Calls `visit` with each c10::TensorImpl in an object, or in the containers inside it.
void for_each_tensor(const void* object, auto&& visit, size_t& room, int depth = 0) {
  if (const void* tensor = tensor_in(object)) return visit(tensor);
  for (Entries entries(object); depth < kMaxContainerDepth && room > 0 && entries.next();)
    for_each_tensor(entries.value, visit, --room, depth + 1);
}

void mark(const void* tensor, Mark mark, uint64_t owner) {
  if (const uint64_t address = storage_address(tensor)) send(wire::TensorMarked{address, mark, owner});
}

/// A module, and those that it is in.
struct ModulePath {
  bool has(const void* other) const { return module == other || (outer && outer->has(other)); }

  const void* module;
  const ModulePath* outer = nullptr;
  int depth = 0;
};

void report_module(const ModulePath& path, std::string_view name, size_t& count) {
  const void* module = path.module;
  const void* children = attribute(module, "_modules");
  if (!children || path.depth == kMaxModuleDepth || ++count > kMaxModules) return;
  send(wire::ModuleSeen{id_of(module), path.outer ? id_of(path.outer->module) : 0, name, type_name(module)});
  for (Entries each(attribute(module, "_parameters")); each.next();)
    mark(tensor_in(each.value), Mark::parameter, id_of(module));
  for (Entries each(attribute(module, "_buffers")); each.next();)
    mark(tensor_in(each.value), Mark::constant, id_of(module));
  char scratch[128];
  for (Entries each(children); each.next();) {
    // A module can have its own parent among its children.
    if (!path.has(each.value))
      report_module({each.value, &path, path.depth + 1}, text_in(each.key, scratch), count);
  }
}

void report_inputs(const void* frame) {
  const auto mark_input = [](const void* tensor) {
    if (storage_address(tensor))
      mark(tensor, needs_gradient(tensor) ? Mark::tracked_input : Mark::plain_input, 0);
  };
  size_t room = kMaxContainedItems;
  for (const size_t local : {1, 2}) for_each_tensor(python::local_of(frame, local), mark_input, room);
}

/// The search ends early at `last`, which saves reading the frames outside the model at each operation.
ModuleFrame outermost_module(const void* last) {
  const void* frame = python::outermost_frame_of(kModuleCall, kModuleMove, last);
  if (!frame) return {};
  return {frame, python::local_of(frame, 0), python::runs(frame, kModuleCall)};
}

/// Reads the outermost module when the thread has entered it. Two calls with no operation between them look
/// like one, so it is also read again after a few operations for each of its modules.
void report_model() {
  ModuleFrame found = outermost_module(model_watch.outermost.frame);
  if (found == model_watch.outermost && (!found.module || model_watch.operations_left-- > 0)) return;
  if (found.frame && found.frame == model_watch.outermost.frame) found = outermost_module(nullptr);
  model_watch.outermost = found;
  if (!found.module) return;
  size_t count = 0;
  report_module({found.module}, "", count);
  model_watch.operations_left = 4 * count;
  if (found.is_call) report_inputs(found.frame);
}

void report_optimizer() {
  const void* frame = python::innermost_frame_of(kOptimizerStep);
  Entries arguments(frame ? python::local_of(frame, 0) : nullptr);
  if (!arguments.next()) return;
  const void* optimizer = arguments.value;
  send(wire::OptimizerSeen{id_of(optimizer)});
  for (Entries group(attribute(optimizer, "param_groups")); group.next();) {
    for (Entries each(item(group.value, "params")); each.next();) {
      mark(tensor_in(each.value), Mark::parameter, 0);
      mark_gradient_of(tensor_in(each.value));
    }
  }
  for (Entries each(attribute(optimizer, "state")); each.next();) {
    const uint64_t parameter = storage_address(tensor_in(each.key));
    size_t room = kMaxContainedItems;
    for_each_tensor(
        each.value, [&](const void* tensor) { mark(tensor, Mark::state, parameter); }, room);
  }
}

void read_frames() {
  if (!model_watch.has_run_operation && !model_watch.has_stepped) return;
  const ScopedIgnoreAllocations ignored;
  if (std::exchange(model_watch.has_run_operation, false)) report_model();
  if (std::exchange(model_watch.has_stepped, false)) report_optimizer();
}

void consider_bindings(const imports::LoadedModule& module) {
  const python::Interpreter* interpreter = python::interpreter();
  if (reads_models || !interpreter || !find_tensor_class(module)) return;
  reads_models = find_python_functions(*interpreter);
  if (reads_models) python::after_taking_gil = read_frames;
}

MEMTALLY_ADAPTER kModelAdapter{.apply = consider_bindings};

}  // namespace

uint64_t innermost_module() {
  const void* frame = reads_models ? python::innermost_frame_of(kModuleCall) : nullptr;
  return frame ? id_of(python::local_of(frame, 0)) : 0;
}

void on_operation() { model_watch.has_run_operation = true; }
void on_out_of_memory() { model_watch.operations_left = 0; }
void on_optimizer_step() { model_watch.has_stepped = true; }

}  // namespace memtally::probe::torch
