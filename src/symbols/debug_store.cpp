#include "symbols/debug_store.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <stdexcept>
#include <string_view>
#include <system_error>

namespace memtally::symbols {
namespace {

/// elfutils' client. It is loaded only when it is needed, since it brings a whole HTTP library with it.
struct Debuginfod {
  void* library = dlopen("libdebuginfod.so.1", RTLD_NOW);
  void* (*begin)() = function<void*()>("debuginfod_begin");
  void (*end)(void*) = function<void(void*)>("debuginfod_end");
  int (*find)(void*, const char*, int,
              char**) = function<int(void*, const char*, int, char**)>("debuginfod_find_debuginfo");

  template <class Signature>
  Signature* function(const char* name) const {
    return library != nullptr ? reinterpret_cast<Signature*>(dlsym(library, name)) : nullptr;
  }
};

}  // namespace

DebugStore::DebugStore(const std::vector<std::string>& places) {
  namespace fs = std::filesystem;
  const auto add = [&](const fs::path& path) {
    std::error_code ignored;
    if (!is_regular_file(path, ignored)) return;
    if (const ElfFile file(path); file) build_ids_[path] = file.build_id();
  };
  for (const std::string& place : places) {
    std::error_code error;
    if (access(place.c_str(), R_OK) != 0) {
      error = std::error_code(errno, std::generic_category());
    } else if (fs::is_directory(place, error)) {
      fs::recursive_directory_iterator entry(place, fs::directory_options::skip_permission_denied, error);
      for (; !error && entry != fs::recursive_directory_iterator(); entry.increment(error))
        add(entry->path());
    } else {
      add(place);
    }
    if (error) {
      throw std::runtime_error("cannot read " + place + ": " + error.message() +
                               "; --symbols takes a folder of debug files, or one of them");
    }
  }
}

ElfFile DebugStore::find(const std::string& build_id) {
  if (build_id.empty()) return {};
  ElfFile with_symbols;
  for (const auto& [path, id] : build_ids_) {
    if (id != build_id) continue;
    ElfFile file(path);
    if (file.has_dwarf()) return file;
    if (file.section(".symtab") != nullptr) with_symbols = std::move(file);
  }
  ElfFile downloaded = download(build_id);
  return downloaded ? std::move(downloaded) : std::move(with_symbols);
}

bool DebugStore::has_servers() {
  const char* urls = std::getenv("DEBUGINFOD_URLS");
  return urls != nullptr && std::string_view(urls).find_first_not_of(' ') != std::string_view::npos;
}

ElfFile DebugStore::download(const std::string& build_id) {
  // The id comes from a capture, and becomes part of a path and of a URL.
  if (!has_servers() || build_id.find_first_not_of("0123456789abcdef") != std::string::npos) return {};
  static const Debuginfod debuginfod;
  void* client = debuginfod.begin && debuginfod.end && debuginfod.find ? debuginfod.begin() : nullptr;
  if (client == nullptr) {
    note_problem("DEBUGINFOD_URLS is set, but libdebuginfod.so.1 cannot be loaded; install it");
    return {};
  }
  char* path = nullptr;
  // A length of 0 says that the id is in hexadecimal.
  const int result = debuginfod.find(client, build_id.c_str(), 0, &path);
  debuginfod.end(client);
  if (result < 0) {
    if (result != -ENOENT) note_problem("debuginfod failed: " + std::generic_category().message(-result));
    return {};
  }
  close(result);
  ElfFile file(path);
  std::free(path);
  if (file.build_id() == build_id) return file;
  note_problem(file.path() + ", from debuginfod, is of another build, and is refused");
  return {};
}

void DebugStore::note_problem(const std::string& text) {
  if (std::ranges::count(problems_, text) == 0) problems_.push_back(text);
}

}  // namespace memtally::symbols
