// Shows each module to the framework adapters, after it is relocated and before any of its code has run.
#include "probe/runtime/adapters.hpp"

#include <cerrno>

#include "probe/adapters/cuda/handover.hpp"
#include "probe/adapters/ggml/adapter.hpp"
#include "probe/adapters/numpy/adapter.hpp"
#include "probe/adapters/python/interpreter.hpp"
#include "probe/adapters/torch/adapter.hpp"
#include "probe/runtime/emit.hpp"
#include "probe/runtime/imports/loaded_module.hpp"
#include "probe/runtime/modules.hpp"
#include "unwind/module_list.hpp"
#include "wire/notice.hpp"

namespace memtally::probe {
namespace {

using imports::LoadedModule;

bool adapters_have_started = false;

void find_frameworks(const LoadedModule& module) {
  python::consider(module, !adapters_have_started);
  torch::consider(module);
  ggml::consider(module);
  cuda::consider(module);
}

void hook_frameworks(const LoadedModule& module) {
  numpy::apply(module);
  torch::apply(module);
  ggml::apply(module);
  cuda::apply(module);
}

}  // namespace

void start_adapters() {
  const link_map* first = unwind::first_module();
  for (const link_map* map = first; map; map = map->l_next)
    find_frameworks(LoadedModule(unwind::module_of(*map)));
  for (const link_map* map = first; map; map = map->l_next)
    hook_frameworks(LoadedModule(unwind::module_of(*map)));
  adapters_have_started = true;
}

void notice_module(const link_map& map) {
  if (!adapters_have_started) return;
  const LoadedModule module(unwind::module_of(map));
  if (torch::was_missed(module) || ggml::was_missed(module))
    send(
        wire::Notice{"A tensor library was loaded unannounced, so its tensors appear as plain bytes. "
                     "Was the program built with -pg?"});
}

// The start-up code that compilers link into every shared object calls this profiling hook, if anything
// defines it, before the object's constructors and under the loader's lock. Unlike a wrapper of dlopen it
// leaves the search path alone, and unlike notice_module it does not depend on which allocations are sampled.
MEMTALLY_HOOK void __gmon_start__() {
  if (!adapters_have_started || !is_recording()) return;
  const int saved_errno = errno;
  update_module_list();
  const LoadedModule module(__builtin_return_address(0));
  find_frameworks(module);
  hook_frameworks(module);
  errno = saved_errno;
}

}  // namespace memtally::probe
