#include "probe/runtime/modules.hpp"

#include <fcntl.h>
#include <sys/auxv.h>

#include <cerrno>
#include <cstring>
#include <utility>

#include "probe/hooks/heap/watched_blocks.hpp"
#include "probe/runtime/adapters.hpp"
#include "probe/runtime/connection.hpp"
#include "probe/runtime/emit.hpp"
#include "probe/runtime/next.hpp"
#include "probe/runtime/symbol_table.hpp"
#include "unwind/module_list.hpp"
#include "wire/process_events.hpp"

namespace memtally::probe {
namespace {

struct KnownModule {
  std::atomic<const void*> map;
  std::atomic<uint32_t> reported_to;  ///< The image for which the collector was told of it.
  uintptr_t begin;
};

constexpr size_t kModuleWindow = 32;
constinit std::array<KnownModule, 4096 + kModuleWindow> known_modules{};

std::span<KnownModule> window_of(const void* map) {
  const uint64_t hash = unwind::extend_hash(0, reinterpret_cast<uintptr_t>(map));
  return std::span(known_modules).subspan(hash % (known_modules.size() - kModuleWindow), kModuleWindow);
}

void watch_module(const link_map& map) { watched_blocks.add(&map, {.is_module = true}); }

/// Null if there is no room; the module is then reported every time.
KnownModule* entry_for(const unwind::Module& module) {
  const std::span<KnownModule> window = window_of(module.map);
  for (KnownModule& entry : window) {
    if (entry.map.load() == module.map) return &entry;
  }
  for (KnownModule& entry : window) {
    const void* vacant = nullptr;
    if (!entry.map.compare_exchange_strong(vacant, module.map)) continue;
    entry.begin = module.begin;
    watch_module(*module.map);
    return &entry;
  }
  return nullptr;
}

/// The loader's name for a module is empty for the executable, and relative if it was opened that way.
std::string_view path_of(const link_map& map, std::span<char> scratch) {
  // Where the loader was itself run as the program, it has no base address, and is what /proc/self/exe names.
  const bool is_executable = *map.l_name == '\0';
  if (is_executable && getauxval(AT_BASE) != 0) return executable_path(scratch);
  const std::string_view name = is_executable ? program_invocation_name : map.l_name;
  if (name.starts_with('/') || name.find('/') == std::string_view::npos) return name;
  const long length = wire::system_call(SYS_getcwd, scratch.data(), scratch.size());
  if (length <= 0 || length + name.size() > scratch.size()) return name;
  scratch[length - 1] = '/';
  std::memcpy(scratch.data() + length, name.data(), name.size());
  return {scratch.data(), length + name.size()};
}

void report_module(const unwind::Module& module, std::span<char> scratch) {
  const uint32_t image_number = image.number.load(std::memory_order_relaxed);
  KnownModule* entry = entry_for(module);
  if (entry && entry->reported_to.load(std::memory_order_acquire) == image_number) return;
  send(wire::ModuleLoaded{module.begin, module.end, module.bias, module.begin == next().probe.begin,
                          path_of(*module.map, scratch), module.build_id()});
  if (entry) entry->reported_to.store(image_number, std::memory_order_release);
  notice_module(*module.map);
}

}  // namespace

void RecentModules::report(std::span<const unwind::Frame> frames, std::span<char> scratch) {
  const uint64_t epoch =
      uint64_t{image.number.load(std::memory_order_relaxed)} << 32 | unwind::current_generation();
  if (std::exchange(epoch_, epoch) != epoch) extents_ = {};
  for (const unwind::Frame& frame : frames) {
    const uintptr_t call = frame.ip - 1;
    bool is_known = false;
    for (const auto [begin, bytes] : extents_) is_known |= call - begin < bytes;
    if (is_known) continue;
    const auto module = unwind::find_module(call);
    if (!module) continue;
    report_module(*module, scratch);
    // Another module may lie between its segments.
    if (const auto* segment = module->segment_at(call))
      extents_[oldest_++ % extents_.size()] = {module->bias + segment->p_vaddr, segment->p_memsz};
  }
}

std::string_view executable_path(std::span<char> scratch) {
  const long length =
      wire::system_call(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", scratch.data(), scratch.size());
  return {scratch.data(), static_cast<size_t>(std::max(length, 0L))};
}

bool executable_has_own_malloc() {
  static constinit int known = -1;
  if (known < 0) known = SymbolTable(unwind::module_of(*unwind::first_module())).address_of("malloc") != 0;
  return known;
}

void update_module_list() {
  // With a malloc of its own, the program may free a link_map unseen.
  if (!executable_has_own_malloc()) unwind::list_modules(watch_module);
}

void forget_known_modules() {
  discard(&known_modules, sizeof known_modules);
  unwind::unlist_all_modules();
  unwind::forget_modules();
}

void on_module_freed(const void* block) {
  unwind::unlist_module(block);
  for (KnownModule& entry : window_of(block)) {
    if (entry.map.load() != block) continue;
    send(wire::ModuleUnloaded{entry.begin});
    entry.reported_to.store(0);
    entry.map.store(nullptr);
    unwind::forget_modules();
  }
}

}  // namespace memtally::probe
