#include "analysis/stacks/symbol.hpp"

#include <absl/hash/hash.h>
#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <initializer_list>
#include <optional>

#include "analysis/memory/suppressions.hpp"
#include "analysis/stacks/names.hpp"
#include "analysis/stacks/source_lines.hpp"

namespace memtally::analysis {
namespace {

using capture::FrameKind;
using Texts = std::initializer_list<std::string_view>;

bool is_one_of(std::string_view text, Texts all) { return std::ranges::count(all, text) > 0; }
bool starts_with_any(std::string_view text, Texts all) {
  return std::ranges::any_of(all, [&](std::string_view start) { return text.starts_with(start); });
}
bool contains_any(std::string_view text, Texts all) {
  return std::ranges::any_of(all, [&](std::string_view part) { return contains(text, part); });
}

bool is_any_library(std::string_view path, Texts all) {
  return std::ranges::any_of(all, [&](std::string_view name) { return is_library(path, name); });
}

bool is_installed_for_python(std::string_view path, const Naming& naming) {
  return contains_any(path, {"/site-packages/", "/dist-packages/", "/lib/python3.", "/lib/python3/",
                             "/lib64/python3."}) ||
         std::ranges::any_of(naming.installed,
                             [&](const auto& each) { return path == each || is_under(path, each); });
}

bool is_in_system_directory(std::string_view path) {
  if (is_under(path, "/usr")) path.remove_prefix(std::string_view("/usr").size());
  return starts_with_any(path, {"/lib/", "/lib32/", "/lib64/", "/libx32/", "/libexec/", "/bin/", "/sbin/"});
}

Role python_role(const Symbol& symbol, const Naming& naming) {
  const std::string_view file = symbol.file;
  if (starts_with_any(file, {"<frozen importlib", "<frozen zipimport"})) return Role::import;
  if (file.starts_with("<frozen runpy")) return Role::startup;
  if (!is_installed_for_python(file, naming) && !file.starts_with("<frozen ")) return Role::user;
  if (contains(file, "/importlib/__init__")) return Role::import;
  if (file.ends_with("/runpy.py") || symbol.function.starts_with("_bootstrap") ||
      file.ends_with(fmt::format("/bin/{}", base_name(file))))
    return Role::startup;
  const bool forwards =
      contains(file, "/torch/") &&
      contains_any(symbol.function, {"_call_impl", "decorate_context", "wrapper", "_use_grad"});
  return forwards ? Role::dispatcher : Role::library;
}

bool is_users_module(const Symbol& symbol, const Naming& naming) {
  const std::string_view module = symbol.module, directory = naming.directory;
  if (module.empty() || is_installed_for_python(module, naming) || contains(module, "/torchinductor_") ||
      is_in_system_directory(module) ||
      is_any_library(module, {"libc", "libstdc++", "libgcc_s", "libgomp", "libomp"})) {
    return false;
  }
  // A library is the user's if it was built with line numbers, or lies where they work.
  return !is_shared_library(module) || !symbol.file.empty() ||
         (directory.size() > 1 && is_under(module, directory) &&
          !contains(module.substr(directory.size()), "/lib/"));
}

/// CUDA's driver and CUPTI, and what nvcc links into the program itself. The runtime's own API stays visible.
std::optional<Role> cuda_role(const Symbol& symbol) {
  const std::string_view name = symbol.function;
  if (starts_with_any(base_name(symbol.module), {"libcuda.so", "libcupti.so"}) ||
      starts_with_any(name, {"libcudart_static_", "__cudart", "__cudaLaunch", "__device_stub_",
                             "__wrapper__device_stub_"})) {
    return Role::dispatcher;
  }
  const bool is_api = name.size() > 4 && name.starts_with("cuda") && name[4] >= 'A' && name[4] <= 'Z' &&
                      (symbol.file.empty() || base_name(symbol.file) == "cuda_runtime.h");
  return is_api ? std::optional(Role::library) : std::nullopt;
}

Role native_role(const Symbol& symbol, const Naming& naming) {
  const std::string_view module = base_name(symbol.module);
  const std::string_view name = symbol.function;
  if (is_python(module)) return Role::interpreter;
  if (is_library(module, "ld-linux")) return Role::startup;
  if (!symbol.is_named) return is_shared_library(module) ? Role::unnamed : Role::library;
  if (const auto role = cuda_role(symbol)) return *role;
  if (is_one_of(name, {"_start", "start_thread", "clone", "clone3", "__clone", "__clone3", "__GI___clone3",
                       "call_init", "execute_native_thread_routine"}) ||
      name.starts_with("__libc_start")) {
    return Role::startup;
  }
  if (is_one_of(name, {"xmalloc", "xcalloc", "xrealloc", "xmallocz", "xstrdup", "xstrndup", "do_xmalloc"}) ||
      starts_with_any(name, {"operator new", "__rust_alloc", "__rust_realloc", "__rdl_", "__rustc::"})) {
    return Role::allocator;
  }
  // Without line numbers, Rust's own crates are told by their names, as in "<alloc::vec::Vec<u8>>::push".
  const std::string_view path = name.substr(std::min(name.find_first_not_of("<&"), name.size()));
  if (contains_any(symbol.file, {"/include/c++/", "/rustc/", "/rust/deps/", "/rustlib/src/"}) ||
      starts_with_any(path, {"std::", "__gnu_cxx::"}) ||
      (symbol.file.empty() && starts_with_any(path, {"alloc::", "core::", "hashbrown::"}) &&
       symbol.signature.empty())) {
    return Role::standard;
  }
  if (starts_with_any(
          name, {"c10::impl::", "c10::Dispatcher", "c10::KernelFunction", "c10::BoxedKernel",
                 "at::_ops::", "at::wrapper_", "at::redispatch::", "torch::autograd::VariableType::",
                 "torch::autograd::THPVariable_", "torch::ADInplaceOrView::", "pybind11::", "nanobind::"})) {
    return Role::dispatcher;
  }
  // Even if it is linked into the program.
  if (starts_with_any(name, {"memtally::", "memtally_"})) return Role::library;
  if (is_users_module(symbol, naming)) {
    return symbol.file.starts_with("/usr/include/") || contains(symbol.file, "/.cargo/registry/")
               ? Role::library
               : Role::user;
  }
  const bool wraps =
      contains_any(name, {"alloc", "Alloc", "strdup", "strndup", "memalign", "::operator new"}) ||
      starts_with_any(name, {"at::detail::empty", "at::native::empty", "at::empty", "c10::make_storage_impl",
                             "c10::StorageImpl", "PyDataMem_"});
  return wraps ? Role::allocator : Role::library;
}

}  // namespace

bool Symbol::is_generated() const {
  if (kind != FrameKind::python) return false;
  return (file.starts_with('<') &&
          !starts_with_any(file, {"<frozen ", "<stdin>", "<python-input-", "<ipython-input-"})) ||
         contains(file, "/torchinductor_");
}

std::string Symbol::place() const {
  if (file.empty()) return std::string(base_name(module));
  return line == 0 ? std::string(base_name(file)) : fmt::format("{}:{}", base_name(file), line);
}

std::string Symbol::text() const {
  const std::string where = place();
  return where.empty() || (!is_named && file.empty()) ? function : fmt::format("{} ({})", function, where);
}

std::string Symbol::stable_name() const {
  if (kind == FrameKind::python) return fmt::format("{} ({})", function, base_name(file));
  if (is_named) return function;
  return std::string(module.empty() ? capture::kUnknownMarker : base_name(module));
}

std::string Symbol::source_line() const {
  return source ? source->line(line, kind == FrameKind::python) : "";
}

Symbol make_symbol(const capture::Frame& frame, const capture::Location* location, const std::string& module,
                   const Naming& naming) {
  Symbol symbol{.kind = frame.kind, .module = module};
  // A capture of format 1 has the loader's path, which may run through the folder of another library.
  if (contains(module, "/../")) symbol.module = std::filesystem::path(module).lexically_normal();
  if (location != nullptr) {
    symbol.function = location->function;
    symbol.file = location->file;
    symbol.line = location->line;
  }
  if (frame.kind == FrameKind::python) {
    symbol.name = fmt::format("{} ({}:{})", symbol.function, symbol.file, symbol.line);
  } else if (symbol.function.empty()) {
    symbol.is_named = false;
    symbol.name = fmt::format("{}{}{:#x}", base_name(module), module.empty() ? "" : "+", frame.offset);
    symbol.function = symbol.name;
  } else if (frame.kind == FrameKind::native) {
    symbol.name = without_signature(symbol.function);
    if (symbol.name != symbol.function) symbol.signature = symbol.function;
    symbol.function = without_template_noise(symbol.name);
  } else {
    symbol.name = symbol.function;
  }
  symbol.role = frame.kind == FrameKind::marker   ? Role::marker
                : frame.kind == FrameKind::python ? python_role(symbol, naming)
                                                  : native_role(symbol, naming);
  const auto is_named_by = [&](const std::string& pattern) {
    return matches_pattern(pattern, symbol.function) || matches_pattern(pattern, symbol.file);
  };
  if (symbol.role == Role::user && std::ranges::any_of(naming.wrappers, is_named_by))
    symbol.role = Role::library;
  symbol.display_hash = absl::HashOf(symbol.function, symbol.file, symbol.line, module);
  return symbol;
}

}  // namespace memtally::analysis
