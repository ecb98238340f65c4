#include "library/stacks/loaded_modules.hpp"

#include <absl/container/flat_hash_map.h>
#include <gnu/libc-version.h>
#include <link.h>
#include <sys/auxv.h>

#include <atomic>
#include <filesystem>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "symbols/elf_file.hpp"
#include "symbols/module_symbols.hpp"
#include "unwind/module.hpp"

namespace memtally::library {

class ModuleFile {
 public:
  ModuleFile(std::string path, std::string build_id)
      : path_(std::move(path)), build_id_(std::move(build_id)) {}

  void append_frames(uint64_t offset, std::vector<Frame>& frames) {
    const std::lock_guard lock(mutex_);
    auto known = frames_.find(offset);
    if (known == frames_.end()) known = frames_.emplace(offset, resolve(offset)).first;
    frames.insert(frames.end(), known->second.begin(), known->second.end());
  }

 private:
  std::vector<Frame> resolve(uint64_t offset) {
    if (!symbols_) symbols_.emplace(symbols::ElfFile(path_), build_id_);
    std::vector<Frame> frames;
    for (const auto& [function, file, line] : symbols_->resolve(offset))
      frames.push_back(line ? Frame{function, file, line} : Frame{function, path_, 0, offset});
    if (frames.empty()) frames.push_back({.file = path_, .offset = offset});
    return frames;
  }

  const std::string path_;
  const std::string build_id_;
  std::mutex mutex_;
  std::optional<symbols::ModuleSymbols> symbols_;
  absl::flat_hash_map<uint64_t, std::vector<Frame>> frames_;
};

namespace {

/// Absolute, because the program may change its directory before anything is named.
std::string path_of(const link_map& map) {
  const char* const name = *map.l_name ? map.l_name : "/proc/self/exe";
  std::error_code error;
  const std::filesystem::path path = std::filesystem::canonical(name, error);
  return error ? name : path.string();
}

/// In hexadecimal. From memory, because the file may have been rebuilt since it was loaded.
std::string loaded_build_id(const unwind::Module& module) {
  const std::string_view id = module.build_id();
  return symbols::to_hex(id.data(), id.size());
}

struct LoadedModules {
  ModuleFile* file_of(const unwind::Module& module) {
    const std::lock_guard lock(mutex);
    ModuleFile*& file = by_address[module.begin];
    if (!file) {
      const std::pair key(path_of(*module.map), loaded_build_id(module));
      file = &files.try_emplace(key, key.first, key.second).first->second;
    }
    return file;
  }

  std::mutex mutex;
  std::map<std::pair<std::string, std::string>, ModuleFile> files;  ///< By path and build id.
  absl::flat_hash_map<uintptr_t, ModuleFile*> by_address;
};

/// Never destroyed: a stack may be captured or named from any destructor.
LoadedModules& loaded_modules() {
  static auto* const modules = new LoadedModules;
  return *modules;
}

constinit std::atomic<uint64_t> unloads_noticed;

/// The executable, this library, and the C and C++ libraries, each known by an address inside it.
bool is_permanent(const unwind::Module& module) {
  const auto holds = [&](const void* address) {
    return module.contains(reinterpret_cast<uintptr_t>(address));
  };
  return module.contains(getauxval(AT_PHDR)) || holds(&unloads_noticed) || holds(gnu_get_libc_version()) ||
         holds(&std::generic_category());
}

}  // namespace

uint64_t notice_unloads() {
  uint64_t unloads = 0;
  const auto read_count = [](dl_phdr_info* first, size_t, void* out) {
    *static_cast<uint64_t*>(out) = first->dlpi_subs;
    return 1;
  };
  dl_iterate_phdr(read_count, &unloads);
  if (unloads == unloads_noticed.load(std::memory_order_acquire)) return unloads;

  LoadedModules& modules = loaded_modules();
  const std::lock_guard lock(modules.mutex);
  modules.by_address.clear();
  unwind::forget_modules();
  // Last, so that no other thread walks before the caches are clear.
  unloads_noticed.store(unloads, std::memory_order_release);
  return unloads;
}

CallSites call_sites_of(std::span<const unwind::Frame> frames) {
  CallSites found;
  found.sites.reserve(frames.size());
  std::optional<unwind::Module> module;
  ModuleFile* file = nullptr;
  for (const unwind::Frame& frame : frames) {
    const uintptr_t call = frame.ip - 1;
    if (!module || !module->segment_at(call)) {
      module = unwind::find_module(call);
      file = module ? loaded_modules().file_of(*module) : nullptr;
      found.are_permanent &= module && is_permanent(*module);
    }
    found.sites.push_back({file, module ? call - module->map->l_addr : call});
  }
  return found;
}

void append_frames(const CallSite& site, std::vector<Frame>& frames) {
  if (site.module) return site.module->append_frames(site.offset, frames);
  frames.push_back({.offset = site.offset});
}

}  // namespace memtally::library
