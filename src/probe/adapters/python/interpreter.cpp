#include "probe/adapters/python/interpreter.hpp"

#include <atomic>
#include <cstdlib>
#include <cstring>

#include "probe/adapters/python/cycle_collector.hpp"
#include "probe/adapters/python/small_objects.hpp"
#include "probe/runtime/adapter.hpp"
#include "probe/runtime/adapters.hpp"
#include "probe/runtime/connection.hpp"
#include "probe/runtime/emit.hpp"
#include "probe/runtime/imports/field.hpp"
#include "probe/runtime/looks.hpp"
#include "unwind/code.hpp"
#include "unwind/module.hpp"
#include "wire/notice.hpp"

namespace memtally::probe {

bool has_python_frames = false;

namespace python {

uint32_t code_deaths[1 << kCodeDeathBits];
Interpreter adopted;
constinit std::atomic<uint32_t> found_in_generation = UINT32_MAX;

namespace {

using imports::field;
using imports::LoadedModule;

/// Set if the interpreter is a library, which the program may unload.
unwind::Module library;
bool is_from_start_up;
constinit std::atomic<bool> has_started;
int (*is_initialized)();
void (*free_code)(void*);

void count_and_free_code(void* code) {
  __atomic_fetch_add(&deaths_at(code), 1, __ATOMIC_RELAXED);
  // The first code dies while Python starts, once it has settled on its allocators and before it has threads.
  // A program that embeds it may start it again.
  if (adopted.is_finalizing()) {
    has_started = false;
    python_facts.interpreter = 0;
    report_collection();
  } else if (!has_started.load(std::memory_order_relaxed) && !has_started.exchange(true)) {
    constexpr size_t kInterpreterOfThread = 16;
    const void* thread = adopted.thread_state();
    python_facts = {adopted.layout.minor_version, adopted.layout.object_header,
                    thread ? id_of(field(thread, kInterpreterOfThread)) : 0};
    watch_small_objects(adopted);
  }
  free_code(code);
}

/// The size of a code object tells an ordinary build from those that lay objects out differently.
const Layout* layout_for(const char* version, const void* code_type) {
  if (std::strncmp(version, "3.", 2) != 0) return nullptr;
  const long minor = std::strtol(version + 2, nullptr, 10);
  for (const Layout& layout : kLayouts)
    if (layout.minor_version == minor &&
        field<intptr_t>(code_type, layout.object_header + kTypeBasicSize) == layout.code.size)
      return &layout;
  return nullptr;
}

/// Greenlets take turns on their thread's stack, so what lies above a greenlet's first frame is another's.
void consider_greenlet(const LoadedModule& module) {
  if (!module.find("PyInit__greenlet")) return;
  const auto first = module.exports().function_starting_with("_ZN8greenlet12UserGreenlet15inner_bootstrapE");
  unwind::mark_stack_start(id_of(first.data()), first.size());
}

/// Adopts the module if it is the interpreter, and warns if that is of an unknown kind.
void consider(const LoadedModule& module) {
  consider_greenlet(module);
  Interpreter found{};
  const char* (*version)() = nullptr;
  if (!module.find("PyGILState_GetThisThreadState", found.thread_state) ||
      !module.find("Py_GetVersion", version))
    return;
  // An executable that embeds Python may hold the live copy of the library's object.
  const void* code_type = module.executable().find("PyCode_Type");
  if (!code_type) code_type = module.find("PyCode_Type");
  if (interpreter() && found.thread_state != adopted.thread_state) return;

  const Layout* layout = code_type ? layout_for(version(), code_type) : nullptr;
  if (!layout || !(module.find("Py_IsFinalizing", found.is_finalizing) ||
                   module.find("_Py_IsFinalizing", found.is_finalizing))) {
    send(
        wire::Notice{"This build of Python is not one that memtally knows (CPython 3.10 to 3.15), so stacks "
                     "have no Python lines, small objects appear only as their arenas, and NumPy's arrays "
                     "appear as plain bytes."});
    return;
  }
  found.layout = *layout;
  adopted = found;
  module.find("Py_IsInitialized", is_initialized);
  void*& dealloc = field<void*>(code_type, layout->object_header + kTypeDealloc);
  if (dealloc != reinterpret_cast<void*>(&count_and_free_code)) {
    free_code = reinterpret_cast<decltype(free_code)>(dealloc);
    has_started = false;
    LoadedModule(code_type).rebind(&dealloc, reinterpret_cast<void*>(&count_and_free_code));
  }
  library = module.contains(module.executable().extent().map->l_ld) ? unwind::Module{} : module.extent();
  is_from_start_up = connection.is_late ? !library.map || module.executable().imports("Py_BytesMain")
                                        : !adapters_have_started;
  __atomic_store_n(&has_python_frames, true, __ATOMIC_RELEASE);
}

void turn(bool is_on) {
  if (!interpreter() || !is_initialized || !is_initialized() || adopted.is_finalizing()) return;
  if (is_on && !has_started.exchange(true)) watch_small_objects(adopted);
  if (is_on) return;
  unwatch_small_objects(adopted);
  has_started = false;
}

MEMTALLY_ADAPTER kAdapter{.consider = consider, .turn = turn};

}  // namespace

const Interpreter* look_for_interpreter() {
  if (!__atomic_load_n(&has_python_frames, __ATOMIC_ACQUIRE)) return nullptr;
  const uint32_t generation = unwind::current_generation();
  if (library.map) {
    const auto now = unwind::find_module(library.begin);
    if (!now || now->map != library.map || now->end != library.end) return nullptr;
  }
  // The loader unmaps a library a moment before the probe hears of it, so one from dlopen is always looked
  // for.
  if (is_from_start_up) found_in_generation.store(generation, std::memory_order_release);
  return &adopted;
}

}  // namespace python
}  // namespace memtally::probe
