#include "holders/native_roots.hpp"

#include <fmt/core.h>

#include "holders/native_locals.hpp"
#include "symbols/debug_files.hpp"
#include "symbols/function_name.hpp"

namespace memtally::holders {
namespace {

/// Without what compilers add: "count.0" is a static of a C function, and Rust ends a name with a hash.
std::string variable_name(const char* symbol) {
  std::string name = symbols::function_name(symbol);
  for (const std::string_view noise : {"[abi:cxx11]", "(anonymous namespace)::"}) {
    for (size_t at = 0; (at = name.find(noise, at)) != name.npos;) name.erase(at, noise.size());
  }
  constexpr size_t kHashBytes = 19;
  if (name.size() > kHashBytes && name.compare(name.size() - kHashBytes, 3, "::h") == 0 &&
      name.find_first_not_of("0123456789abcdef", name.size() - kHashBytes + 3) == name.npos)
    name.resize(name.size() - kHashBytes);
  const size_t last = name.find_last_not_of("0123456789");
  if (last != name.npos && name[last] == '.') name.resize(last);
  return name;
}

}  // namespace

NativeRoots::Symbols::Symbols(const Module& module)
    : separate(module.is_executable && !module.file.section(".symtab")
                   ? symbols::find_debug_file(module.file, module.file.build_id(), "/usr/lib/debug")
                   : symbols::ElfFile()),
      table(module.file, separate) {}

bool NativeRoots::is_users(const Module& module) const {
  const std::string& path = module.file.path();
  if (module.is_executable) return scene_.python.minor_version == 0 || !module.name.starts_with("python");
  // A library that the user has built has debug information, and lies outside the system's folders.
  return module.file.has_dwarf() && !module.name.starts_with("libpython") &&
         !module.name.starts_with("libmemtally") && path.find("/lib/python") == path.npos &&
         path.find("-packages/") == path.npos && !path.starts_with("/usr/lib") && !path.starts_with("/lib");
}

const symbols::DataSymbols& NativeRoots::symbols_of(const Module& module) {
  return symbols_.try_emplace(&module, module).first->second.table;
}

Variable NativeRoots::variable_named(const char* symbol, std::string_view kind, const Module& module) {
  const auto [known, is_new] = variables_.try_emplace({&module, symbol ? symbol : kind.data()});
  if (is_new) {
    known->second = {names_.intern(fmt::format("a {} of {}", kind, module.name)),
                     names_.intern(symbol ? variable_name(symbol) : "")};
  }
  return known->second;
}

void NativeRoots::add_statics(const Region& region, std::vector<Root>& roots) {
  const Module* module = scene_.modules.with_data_in(region.begin, region.end);
  Root root{.evidence = Evidence::pointer,
            .begin = region.begin,
            .end = region.end,
            .variable = {names_.intern("static data")}};
  if (module) {
    root.is_users = is_users(*module);
    root.variable_at = [this, module](uint64_t address) {
      return variable_named(symbols_of(*module).variable_at(address - module->bias), "static", *module);
    };
  }
  if (!module || !module->name.starts_with("libc.so")) return roots.push_back(std::move(root));

  // glibc's lists of free blocks point 16 bytes before each, which may be the last word of a block in use.
  scene_.memory.for_each_address(region.begin, region.end, [&](uint64_t address, uint64_t value) {
    const std::optional<NodeId> node = scene_.nodes.find(value);
    if (!node || (value != scene_.nodes[*node].begin && scene_.nodes[*node].end() - value <= 8)) return;
    root.begin = address;
    root.end = address + 8;
    roots.push_back(root);
  });
}

void NativeRoots::add_thread(const Thread& thread, std::vector<Root>& roots) {
  Root root{.evidence = Evidence::raw, .variable = {names_.intern("a thread's stack")}};
  for (const auto words :
       {std::span<const uint64_t>(thread.registers), std::span<const uint64_t>(thread.vector_words)}) {
    for (const uint64_t word : words) {
      root.value = word;
      if (word != 0) roots.push_back(root);
    }
  }
  for (const Module& module : scene_.modules.all()) {
    if (module.thread_local_bytes == 0 || thread.thread_pointer == 0) continue;
    const uint64_t begin = thread.thread_pointer - module.thread_local_bytes;
    roots.push_back({.is_users = is_users(module),
                     .evidence = Evidence::pointer,
                     .begin = begin,
                     .end = thread.thread_pointer,
                     .variable_at = [this, &module, begin](uint64_t address) {
                       return variable_named(symbols_of(module).thread_local_at(address - begin),
                                             "thread-local variable", module);
                     }});
  }
}

void NativeRoots::add_stack(const Region& region, std::vector<Root>& roots) {
  // A function may use this much below the stack pointer. What lies lower is left from calls that have
  // returned.
  constexpr uint64_t kRedZoneBytes = 128;
  uint64_t lowest = region.end;
  for (const Thread& thread : scene_.threads) {
    const uint64_t pointer = thread.registers[Thread::kStackPointer];
    if (pointer >= region.begin + kRedZoneBytes) lowest = std::min(lowest, pointer - kRedZoneBytes);
  }
  // A stack that no thread is on may be that of a thread in a signal handler, or in a fiber.
  roots.push_back({.evidence = Evidence::raw,
                   .begin = lowest < region.end ? lowest : region.begin,
                   .end = region.end,
                   .variable = {names_.intern("a thread's stack")}});
}

void NativeRoots::add_to(std::vector<Root>& roots) {
  for (const Region& region : scene_.regions) {
    if (region.kind == Region::Kind::static_data) add_statics(region, roots);
    if (region.kind == Region::Kind::stack) add_stack(region, roots);
  }
  for (const uint64_t value : scene_.epoll_data) {
    roots.push_back({.evidence = Evidence::pointer,
                     .value = value,
                     .variable = {names_.intern("the data of an epoll set")}});
  }
  NativeLocals locals(scene_, names_);
  for (const Thread& thread : scene_.threads) {
    add_thread(thread, roots);
    locals.add_roots(
        thread, [this](const Module& module) { return is_users(module); }, roots);
  }
  for (const Region& region : scene_.regions) {
    if (region.kind < Region::Kind::inherited) continue;
    const bool is_inherited = region.kind == Region::Kind::inherited;
    roots.push_back({.evidence = Evidence::raw,
                     .stage = UINT32_MAX,
                     .begin = region.begin,
                     .end = region.end,
                     .variable = {names_.intern(is_inherited ? "memory from before the fork"
                                                             : "memory outside the heap")}});
  }
}

}  // namespace memtally::holders
