#include "analysis/leaks.hpp"

#include <absl/container/flat_hash_map.h>

#include <algorithm>

#include "analysis/names.hpp"

namespace memtally::analysis {
namespace {

constexpr std::array<std::string_view, 4> kRuntimeModules = {"ld-linux", "libc.so", "libstdc++", "libc++"};

// Entry points are listed beside inner functions, since a stripped runtime has names for those alone.
const std::vector<std::string> kRuntimePatterns = {
    // Link maps, TLS and the pool for exceptions
    "ld-linux",
    // Buffers of streams
    "_IO_file_doallocate", "_IO_wfile_doallocate", "sync_with_stdio",
    // Locales, messages and time zones
    "setlocale", "^_nl_", "gettext", "textdomain", "gconv", "tzset", "localtime", "gmtime", "mktime",
    // Tables that last as long as the process
    "atexit", "pthread_setspecific", "dlerror", "setenv", "putenv",
    // The name service's caches
    "_nss_", "getpw", "getgr"};

/// Remembers which pattern, if any, each symbol matches.
class SymbolMatcher {
 public:
  explicit SymbolMatcher(const std::vector<std::string>& patterns) : patterns_(patterns) {}

  const std::string* match(const Symbol& symbol) {
    if (patterns_.empty()) return nullptr;
    const auto [entry, is_new] = known_.try_emplace(&symbol);
    if (!is_new) return entry->second;
    const std::string& function = symbol.kind == capture::FrameKind::python ? symbol.function : symbol.name;
    const auto found = std::ranges::find_if(patterns_, [&](const std::string& pattern) {
      return matches_pattern(pattern, function) || matches_pattern(pattern, symbol.signature) ||
             matches_pattern(pattern, symbol.file) || matches_pattern(pattern, symbol.module);
    });
    return entry->second = found == patterns_.end() ? nullptr : &*found;
  }

 private:
  const std::vector<std::string>& patterns_;
  absl::flat_hash_map<const Symbol*, const std::string*> known_;
};

bool is_in_runtime(const Symbol& symbol) {
  const std::string_view module = base_name(symbol.module);
  return std::ranges::any_of(kRuntimeModules,
                             [&](std::string_view name) { return module.starts_with(name); });
}

/// What memtally's library keeps for the life of the process: its default objects and their contents.
bool is_kept_by_our_library(const Stacks& stacks, StackId stack) {
  constexpr std::array<std::string_view, 6> kKeepers = {"memtally::library::", "memtally::core::",
                                                        "memtally::detail::",  "memtally::default_",
                                                        "memtally::Counter",   "memtally_"};
  bool is_kept = false;
  stacks.walk_outwards(stack, [&](const Symbol& symbol) {
    is_kept = std::ranges::any_of(kKeepers, [&](auto start) { return symbol.function.starts_with(start); });
    // A listener or a sink is the program's own code. Abseil only looks so, where it is linked in.
    const bool is_programs = symbol.role == Role::user && !symbol.function.starts_with("absl::");
    return !is_kept && !is_programs && symbol.role != Role::interpreter;
  });
  return is_kept;
}

}  // namespace

Leaks find_leaks(const Stacks& stacks, const Process& process, const Suppressions& suppressions) {
  SymbolMatcher users(suppressions.patterns);
  SymbolMatcher runtimes(kRuntimePatterns);
  const auto suppression_of = [&](StackId stack) {
    if (suppressions.built_in && is_kept_by_our_library(stacks, stack)) return kLibrarySuppression;
    std::string_view found;
    // Only while the walk has not left the runtime: what it calls back, such as a constructor, is not its
    // own. Likewise, a module of the user's answers for what it does when it is imported.
    bool in_runtime = suppressions.built_in;
    bool in_libraries = suppressions.built_in;
    stacks.walk_outwards(stack, [&](const Symbol& symbol) {
      in_runtime = in_runtime && is_in_runtime(symbol);
      in_libraries = in_libraries && (symbol.role != Role::user || symbol.is_generated());
      if (in_runtime && runtimes.match(symbol) != nullptr) {
        found = kRuntimeSuppression;
      } else if (in_libraries && (symbol.role == Role::import || symbol.starts_python())) {
        found = kImportSuppression;
      } else if (const std::string* pattern = users.match(symbol)) {
        found = *pattern;
      }
      return found.empty() && (in_runtime || in_libraries || !suppressions.patterns.empty());
    });
    return found;
  };

  Leaks leaks;
  for (const auto& [stack, totals] : process.stacks) {
    if (totals.leaked_bytes == 0) continue;
    if (const std::string_view suppression = suppression_of(stack); !suppression.empty()) {
      leaks.suppressed_bytes += totals.leaked_bytes;
      leaks.by_suppression[std::string(suppression)] += totals.leaked_bytes;
    } else {
      leaks.bytes.push_back({stack, totals.leaked_bytes});
      leaks.blocks.push_back({stack, totals.leaked_blocks});
      leaks.total_bytes += totals.leaked_bytes;
      leaks.total_blocks += totals.leaked_blocks;
    }
  }
  return leaks;
}

}  // namespace memtally::analysis
