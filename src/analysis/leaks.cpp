#include "analysis/leaks.hpp"

#include <absl/container/flat_hash_map.h>

#include <algorithm>

#include "analysis/names.hpp"

namespace memtally::analysis {
namespace {

constexpr std::array<std::string_view, 4> kRuntimeModules = {"ld-linux", "libc.so", "libstdc++", "libc++"};

// Entry points are listed beside inner functions, since a stripped runtime has names for those alone.
const std::vector<std::string> kRuntimePatterns = {"ld-linux",  // Link maps, TLS, the pool for exceptions
                                                   "_IO_file_doallocate",
                                                   "_IO_wfile_doallocate",
                                                   "sync_with_stdio",  // Buffers of streams
                                                   "setlocale",
                                                   "^_nl_",
                                                   "gettext",
                                                   "textdomain",
                                                   "gconv",  // Locales and messages
                                                   "tzset",
                                                   "localtime",
                                                   "gmtime",
                                                   "mktime",  // Time zones
                                                   "atexit",
                                                   "pthread_setspecific",
                                                   "dlerror",
                                                   "setenv",
                                                   "putenv",  // Tables that last as long as the process
                                                   "_nss_",
                                                   "getpw",
                                                   "getgr"};  // The name service's caches

/// Remembers which pattern, if any, each symbol matches.
class SymbolMatcher {
 public:
  explicit SymbolMatcher(const std::vector<std::string>& patterns) : patterns_(patterns) {}

  const std::string* match(const Symbol& symbol) {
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
    if (suppressions.built_in && is_kept_by_our_library(stacks, stack)) return kBuiltInSuppression;
    std::string_view found;
    // Only while the walk has not left the runtime: what it calls back, such as a constructor, is not its
    // own.
    bool in_runtime = suppressions.built_in;
    stacks.walk_outwards(stack, [&](const Symbol& symbol) {
      in_runtime = in_runtime && is_in_runtime(symbol);
      if (in_runtime && runtimes.match(symbol) != nullptr) {
        found = kBuiltInSuppression;
      } else if (const std::string* pattern = users.match(symbol)) {
        found = *pattern;
      }
      return found.empty() && (in_runtime || !suppressions.patterns.empty());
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
