#include "analysis/memory/leaks.hpp"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <array>
#include <utility>

#include "analysis/memory/runtime_leaks.hpp"

namespace memtally::analysis {
namespace {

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

/// What memtally's library keeps for the life of the process: its default objects and their contents.
bool is_kept_by_our_library(const Stacks& stacks, StackId stack) {
  // Captures of format 1 have `core` where later ones have `base` and `accounting`.
  constexpr auto kKeepers = std::to_array<std::string_view>(
      {"memtally::library::", "memtally::base::", "memtally::accounting::", "memtally::core::",
       "memtally::detail::", "memtally::default_", "memtally::Counter", "memtally_"});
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

Leaks find_leaks(const Job& job, const Process& process, const Heap& heap, const Suppressions& suppressions) {
  const Stacks& stacks = job.stacks;
  const bool built_in = suppressions.built_in && heap.is_host();
  SymbolMatcher users(suppressions.patterns);
  // Any but that of the C and C++ runtimes.
  const auto suppression_of = [&](StackId stack) {
    if (built_in && is_kept_by_our_library(stacks, stack)) return kLibrarySuppression;
    std::string_view found;
    // A module of the user's answers for what it does when it is imported.
    bool in_libraries = built_in;
    stacks.walk_outwards(stack, [&](const Symbol& symbol) {
      in_libraries =
          in_libraries && (symbol.role != Role::user || symbol.is_generated()) && !symbol.joins_threads();
      if (in_libraries && (symbol.role == Role::import || symbol.starts_python())) {
        found = kImportSuppression;
      } else if (const std::string* pattern = users.match(symbol)) {
        found = *pattern;
      }
      return found.empty() && (in_libraries || !suppressions.patterns.empty());
    });
    return found;
  };
  absl::flat_hash_set<StackId> kept_once;
  if (built_in) {
    kept_once =
        kept_once_by_runtimes(job, process, [&](StackId stack) { return !suppression_of(stack).empty(); });
  }

  // Python leaves a few objects behind anywhere, and one or two samples of those are no evidence of a leak.
  const uint64_t min_sampled_bytes = 4 * job.file_of(process).run.object_sample_bytes;
  Leaks leaks;
  for (const auto& [stack, totals] : heap.stacks) {
    if (totals.leaked_bytes == 0) continue;
    const Symbol& innermost = stacks.innermost(stack);
    std::string_view suppression = kept_once.contains(stack) ? kRuntimeSuppression : suppression_of(stack);
    if (built_in && suppression.empty() &&
        (innermost.is_arena() || (innermost.is_small_objects() && totals.leaked_bytes < min_sampled_bytes))) {
      suppression = kArenaSuppression;
    }
    if (!suppression.empty()) {
      leaks.suppressed_bytes += totals.leaked_bytes;
      leaks.by_suppression[std::string(suppression)] += totals.leaked_bytes;
    } else {
      leaks.bytes.push_back({stack, totals.leaked_bytes});
      leaks.blocks.push_back({stack, totals.leaked_blocks});
      leaks.total_bytes += totals.leaked_bytes;
      leaks.total_blocks += totals.leaked_blocks;
      leaks.has_estimates |= innermost.is_small_objects();
    }
  }
  return leaks;
}

}  // namespace memtally::analysis
