// Shows each module to the framework adapters, after it is relocated and before any of its code has run.
#include "probe/runtime/adapters.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <utility>

#include "probe/runtime/adapter.hpp"
#include "probe/runtime/connection.hpp"
#include "probe/runtime/emit.hpp"
#include "probe/runtime/modules.hpp"
#include "unwind/module_list.hpp"
#include "wire/notice.hpp"

// The linker defines these at the two ends of the section that MEMTALLY_ADAPTER names.
extern "C" [[gnu::visibility("hidden")]] const memtally::probe::Adapter __start_memtally_adapters[],
    __stop_memtally_adapters[];

namespace memtally::probe {

bool adapters_have_started = false;

namespace {

using imports::LoadedModule;

std::span<const Adapter> all_adapters() { return {__start_memtally_adapters, __stop_memtally_adapters}; }

/// `step` is Adapter::consider or Adapter::apply.
void show_module(const LoadedModule& module, decltype(&Adapter::apply) step) {
  for (const Adapter& adapter : all_adapters()) {
    if (adapter.*step) (adapter.*step)(module);
  }
}

/// True the first time for each module, and always unless the probe is late. The loader's lock must be held.
bool is_new_to_adapters(const LoadedModule& module) {
  static constinit std::array<uint64_t, 4096> seen{};
  if (!connection.is_late) return true;
  const uint64_t key = unwind::extend_hash(module.extent().begin, module.extent().end);
  const auto place = std::ranges::find_if(seen, [&](uint64_t each) { return each == key || each == 0; });
  return place != seen.end() && std::exchange(*place, key) != key;
}

}  // namespace

void start_adapters() {
  for (const auto step : {&Adapter::consider, &Adapter::apply}) {
    for (const link_map* map = unwind::first_module(); map; map = map->l_next) {
      const LoadedModule module(unwind::module_of(*map));
      if (step == &Adapter::apply || is_new_to_adapters(module)) show_module(module, step);
    }
  }
  adapters_have_started = true;
}

void flush_adapters() {
  for (const Adapter& adapter : all_adapters()) {
    if (adapter.flush) adapter.flush();
  }
}

void turn_adapters(bool is_on) {
  for (const Adapter& adapter : all_adapters()) {
    if (adapter.turn) adapter.turn(is_on);
  }
}

void notice_module(const link_map& map) {
  if (!adapters_have_started) return;
  const LoadedModule module(unwind::module_of(map));
  const auto has_missed = [&](const Adapter& each) { return each.was_missed && each.was_missed(module); };
  if (std::ranges::any_of(all_adapters(), has_missed))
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
  is_new_to_adapters(module);
  show_module(module, &Adapter::consider);
  show_module(module, &Adapter::apply);
  errno = saved_errno;
}

}  // namespace memtally::probe
