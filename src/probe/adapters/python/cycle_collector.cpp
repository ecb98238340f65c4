#include "probe/adapters/python/cycle_collector.hpp"

#include <cstring>
#include <utility>

#include "probe/runtime/adapters.hpp"
#include "probe/runtime/emit.hpp"
#include "probe/runtime/imports/field.hpp"
#include "wire/python_events.hpp"

namespace memtally::probe {
namespace python {
namespace {

constexpr int kNeverCollecting = 0;
int (*holds_gil)();
bool is_whole_program;  ///< Rather than being embedded in one.

/// Null unless the interpreter bears the layout out.
const int* flag_of(const Layout& layout, const char* interpreter_state, const char* runtime) {
  using imports::field;
  if (layout.minor_version >= 13) {
    if (std::memcmp(runtime, "xdebugpy", 8) != 0) return nullptr;
    return &field<int>(interpreter_state + field<uint64_t>(runtime, layout.collector.state),
                       field<uint64_t>(runtime, layout.collector.flag));
  }
  // The collector's state holds the address of its own youngest generation.
  constexpr size_t kGenerations = 24, kYoungest = 96;
  const char* state = interpreter_state + layout.collector.state;
  return field<const char*>(state, kYoungest) == state + kGenerations
             ? &field<int>(state, layout.collector.flag)
             : nullptr;
}

}  // namespace

constinit const int* collecting_flag = &kNeverCollecting;
constinit thread_local int was_collecting = 0;

void find_cycle_collector(const Interpreter& python, const imports::LoadedModule& module) {
  const char* (*main_interpreter)() = nullptr;
  const char* runtime = nullptr;
  if (!module.find("PyInterpreterState_Main", main_interpreter) || !module.find("_PyRuntime", runtime) ||
      !module.find("PyGILState_Check", holds_gil) || !main_interpreter()) {
    return;
  }
  is_whole_program = module.executable().find("Py_BytesMain") || module.executable().imports("Py_BytesMain");
  if (const int* flag = flag_of(python.layout, main_interpreter(), runtime)) collecting_flag = flag;
}

void report_collection() {
  // The last collections free everything, in cycles or not. After them, 3.10 frees the flag itself.
  if (adopted.is_finalizing() && std::exchange(collecting_flag, &kNeverCollecting) != &kNeverCollecting &&
      is_whole_program)
    send(wire::WorkEnded{});
  const int is_collecting = __atomic_load_n(collecting_flag, __ATOMIC_RELAXED);
  if (std::exchange(was_collecting, is_collecting) != is_collecting)
    send(wire::CollectsCycles{is_collecting != 0});
}

}  // namespace python

void notice_cycle_collector() {
  if (!python::interpreter() || python::adopted.is_finalizing()) return;
  if (python::has_collection_begun_or_ended() && python::holds_gil()) python::report_collection();
}

}  // namespace memtally::probe
