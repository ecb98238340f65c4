#include "probe/adapters/cuda/cupti_library.hpp"

#include <dlfcn.h>
#include <link.h>

#include <array>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <initializer_list>
#include <string_view>

namespace memtally::probe::cuda {

constinit CuptiFunctions cupti;

namespace {

constexpr const char* kCuptiSetting = "MEMTALLY_CUPTI";
constexpr int kCuptiOpenFlags = RTLD_NOW | RTLD_LOCAL;

/// The path of a loaded library whose file name starts with `prefix`, or null.
const char* loaded_library(std::string_view prefix) {
  struct Search {
    std::string_view prefix;
    const char* path;
  } search{prefix, nullptr};
  dl_iterate_phdr(
      [](dl_phdr_info* module, size_t, void* data) {
        auto& search = *static_cast<Search*>(data);
        const char* const slash = std::strrchr(module->dlpi_name, '/');
        if (slash && std::string_view(slash + 1).starts_with(search.prefix)) search.path = module->dlpi_name;
        return search.path ? 1 : 0;
      },
      &search);
  return search.path;
}

/// Each of `places` is appended to `root`, and is empty or ends in a slash.
void* open_cupti_under(std::string_view root, std::initializer_list<const char*> places) {
  for (const char* place : places) {
    for (const int major : {13, 12}) {
      char path[PATH_MAX];
      std::snprintf(path, sizeof path, "%.*s%slibcupti.so.%d", static_cast<int>(root.size()), root.data(),
                    place, major);
      if (void* const library = dlopen(path, kCuptiOpenFlags)) return library;
    }
  }
  return nullptr;
}

void* search_for_cupti() {
  // A second copy would compete with the program's own for the driver.
  if (const char* const loaded = loaded_library("libcupti")) return dlopen(loaded, kCuptiOpenFlags);
  for (const char* neighbour : {"libcudart", "libcublas", "libcudnn"}) {
    const char* const path = loaded_library(neighbour);
    if (!path) continue;
    // The layouts of a toolkit or CUDA 13's wheels, of CUDA 12's wheels, and of an older toolkit.
    if (void* const library = open_cupti_under({path, std::strrchr(path, '/')},
                                               {"/", "/../../cuda_cupti/lib/", "/../extras/CUPTI/lib64/"}))
      return library;
  }
  if (void* const library = open_cupti_under("", {""})) return library;
  for (const char* toolkit :
       std::array<const char*, 3>{std::getenv("CUDA_HOME"), std::getenv("CUDA_PATH"), "/usr/local/cuda"}) {
    if (!toolkit || !*toolkit) continue;
    if (void* const library = open_cupti_under(toolkit, {"/lib64/", "/extras/CUPTI/lib64/"})) return library;
  }
  return nullptr;
}

}  // namespace

bool load_cupti(std::span<char> problem) {
  const char* const setting = std::getenv(kCuptiSetting);
  const bool is_set = setting && *setting;
  void* const library = is_set ? dlopen(setting, kCuptiOpenFlags) : search_for_cupti();
  const char* const error = dlerror();  // Also keeps our failed tries from the program's next dlerror().
  if (!library) {
    if (is_set) {
      std::snprintf(problem.data(), problem.size(), "%s names a library that cannot be loaded: %s",
                    kCuptiSetting, error);
    } else {
      std::snprintf(problem.data(), problem.size(),
                    "libcupti was not found: install it, or set %s to its path", kCuptiSetting);
    }
    return false;
  }

  const char* missing = nullptr;
  const auto resolve = [&]<class Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(dlsym(library, name));
    if (!function) missing = name;
  };
#define MEMTALLY_RESOLVE(name) resolve(cupti.name, #name);
  MEMTALLY_CUPTI_FUNCTIONS(MEMTALLY_RESOLVE)
#undef MEMTALLY_RESOLVE
  dlerror();
  if (missing)
    std::snprintf(problem.data(), problem.size(), "the libcupti that was found has no %s", missing);
  return !missing;
}

}  // namespace memtally::probe::cuda
