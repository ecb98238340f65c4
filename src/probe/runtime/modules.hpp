// Tells the collector of modules as they turn up in stacks, and of their unloading.
//
// Neither dlopen nor dlclose is hooked. The loader frees a module's link_map while it still holds its lock,
// before any other module can take the addresses, and that is how an unloading is seen, libc's own included.
#pragma once

#include <array>
#include <span>
#include <string_view>

#include "unwind/walker.hpp"

namespace memtally::probe {

/// Belongs to one thread, and saves it asking the loader about each frame. It may start as zeroes.
class RecentModules {
 public:
  /// Reports those of the frames' modules that the collector lacks.
  void report(std::span<const unwind::Frame> frames, std::span<char> scratch);

 private:
  struct Extent {
    uintptr_t begin;
    size_t bytes;
  };
  uint64_t epoch_;  ///< The image and the generation of modules for which `extents_` hold.
  size_t oldest_;
  std::array<Extent, 6> extents_;
};

std::string_view executable_path(std::span<char> scratch);

/// If it has, the probe cannot hook malloc: no preloaded library comes before the executable.
bool executable_has_own_malloc();

/// Call when modules have been loaded, where taking the loader's lock is safe. See unwind/module_list.hpp.
void update_module_list();

/// For a late start. Modules may have come and gone unseen since the last one.
void forget_known_modules();

/// `block` was watched as a link_map, and is being freed.
void on_module_freed(const void* block);

}  // namespace memtally::probe
