#include "probe/adapters/cuda/cupti_library.hpp"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <initializer_list>
#include <string_view>

#include "probe/adapters/cuda/handover.hpp"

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

bool resolve_functions(void* library, std::span<char> problem) {
  const char* missing = nullptr;
  const auto resolve = [&]<class Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(without_handover(dlsym(library, name)));
    if (!function) missing = name;
  };
#define MEMTALLY_RESOLVE(name) resolve(cupti.name, #name);
  MEMTALLY_CUPTI_FUNCTIONS(MEMTALLY_RESOLVE)
#undef MEMTALLY_RESOLVE
  if (missing)
    std::snprintf(problem.data(), problem.size(), "the libcupti that was found has no %s", missing);
  return !missing;
}

/// Each function returns whether the search is over.
struct CuptiSearch {
  Trial (*start)(std::span<char> problem);
  std::span<char> problem;
  Trial outcome = Trial::unsuitable;
  std::array<void*, 8> tried{};  ///< One library can have several paths.
  size_t tried_count = 0;

  bool try_file(const char* path) {
    void* const library = dlopen(path, kCuptiOpenFlags);
    if (!library || std::ranges::count(tried, library) != 0) return false;
    tried[tried_count++] = library;
    if (resolve_functions(library, problem)) outcome = start(problem);
    return outcome != Trial::unsuitable || tried_count == tried.size();
  }

  /// Each of `places` is appended to `root`, and is empty or ends in a slash.
  bool try_under(std::string_view root, std::initializer_list<const char*> places) {
    for (const char* place : places) {
      for (const int major : {13, 12}) {
        char path[PATH_MAX];
        std::snprintf(path, sizeof path, "%.*s%slibcupti.so.%d", static_cast<int>(root.size()), root.data(),
                      place, major);
        if (try_file(path)) return true;
      }
    }
    return false;
  }

  bool try_everywhere() {
    // A second copy would compete with the program's own for the driver.
    if (const char* const loaded = loaded_library("libcupti")) return try_file(loaded);
    for (const char* neighbour : {"libcudart", "libcublas", "libcudnn"}) {
      const char* const path = loaded_library(neighbour);
      // The layouts of a toolkit or CUDA 13's wheels, of CUDA 12's wheels, and of an older toolkit.
      if (path && try_under({path, std::strrchr(path, '/')},
                            {"/", "/../../cuda_cupti/lib/", "/../extras/CUPTI/lib64/"}))
        return true;
    }
    if (try_under("", {""})) return true;
    for (const char* toolkit :
         std::array<const char*, 3>{std::getenv("CUDA_HOME"), std::getenv("CUDA_PATH"), "/usr/local/cuda"}) {
      if (toolkit && *toolkit && try_under(toolkit, {"/lib64/", "/extras/CUPTI/lib64/"})) return true;
    }
    return false;
  }
};

}  // namespace

bool start_with_cupti(Trial (*start)(std::span<char> problem), std::span<char> problem) {
  const char* const setting = std::getenv(kCuptiSetting);
  const bool is_set = setting && *setting;
  CuptiSearch search{start, problem};
  is_set ? search.try_file(setting) : search.try_everywhere();
  const char* const error = dlerror();  // Also keeps our failed tries from the program's next dlerror().
  if (search.tried_count == 0 && is_set) {
    std::snprintf(problem.data(), problem.size(), "%s names a library that cannot be loaded: %s",
                  kCuptiSetting, error);
  } else if (search.tried_count == 0) {
    std::snprintf(problem.data(), problem.size(), "libcupti was not found: install it, or set %s to its path",
                  kCuptiSetting);
  }
  return search.outcome == Trial::started;
}

}  // namespace memtally::probe::cuda
