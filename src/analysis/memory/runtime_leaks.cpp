#include "analysis/memory/runtime_leaks.hpp"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "analysis/memory/suppressions.hpp"
#include "analysis/stacks/names.hpp"

namespace memtally::analysis {
namespace {

/// What one place in a runtime may hold. Its first block is excused whatever its size.
struct Allowance {
  uint64_t blocks = UINT64_MAX;
  uint64_t bytes = 256 << 10;  ///< Enough for the loader's records of 200 libraries, or of 800 threads.
};

struct Keeper {
  std::string_view pattern;
  Allowance allowance;
};

constexpr Allowance kStandardStreams{.blocks = 3, .bytes = UINT64_MAX};
constexpr Allowance kOneEnvironment{.blocks = 256};

// Entry points are listed beside inner functions, since a stripped runtime has names for those alone.
// clang-format off
constexpr auto kRuntimeKeepers = std::to_array<Keeper>({
    // Link maps, TLS and the pool for exceptions
    {"ld-linux"},
    // Buffers of streams
    {"_IO_file_doallocate", kStandardStreams}, {"_IO_wfile_doallocate", kStandardStreams}, {"sync_with_stdio"},
    // Locales, messages and time zones
    {"setlocale"}, {"^_nl_"}, {"gettext"}, {"textdomain"}, {"gconv"}, {"tzset"}, {"localtime"}, {"gmtime"}, {"mktime"},
    // Tables that last as long as the process
    {"atexit"}, {"pthread_setspecific"}, {"dlerror"}, {"setenv", kOneEnvironment}, {"putenv", kOneEnvironment},
    // The caches of the name service and the resolver
    {"_nss_"}, {"getpw"}, {"getgr"}, {"check_pf"}, {"resolv_conf"}});
// clang-format on

/// Finds the keeper of a stack, and remembers what it has learnt of each symbol.
class KeeperFinder {
 public:
  /// Null if there is none. What a runtime calls back, such as a constructor, is not the runtime's own.
  const Keeper* find(const Stacks& stacks, StackId stack) {
    const Keeper* keeper = nullptr;
    size_t depth = 0;
    bool opens_converter = false;
    stacks.walk_outwards(stack, [&](const Symbol& symbol) {
      const auto [in_runtime, match] = classify(symbol);
      if (!in_runtime) return false;
      if (keeper == nullptr) keeper = match;
      if (depth++ == 0) opens_converter = symbol.function.ends_with("gconv_open");
      // These blocks are the handle itself, which is the caller's to close.
      if (opens_converter && symbol.function == "iconv_open") {
        keeper = nullptr;
        return false;
      }
      return keeper == nullptr || opens_converter;
    });
    return keeper;
  }

 private:
  std::pair<bool, const Keeper*> classify(const Symbol& symbol) {
    const auto [entry, is_new] = known_.try_emplace(&symbol, false, nullptr);
    if (!is_new) return entry->second;
    constexpr std::array kRuntimes = {"ld-linux", "libc", "libstdc++", "libc++", "libc++abi"};
    if (std::ranges::none_of(kRuntimes, [&](const char* name) { return is_library(symbol.module, name); }))
      return entry->second;
    const auto* found = std::ranges::find_if(kRuntimeKeepers, [&](const Keeper& each) {
      return matches_pattern(each.pattern, symbol.name) ||
             matches_pattern(each.pattern, base_name(symbol.file)) ||
             matches_pattern(each.pattern, base_name(symbol.module));
    });
    return entry->second = {true, found != kRuntimeKeepers.end() ? found : nullptr};
  }

  absl::flat_hash_map<const Symbol*, std::pair<bool, const Keeper*>> known_;
};

/// One sample stands for about `sample_bytes`, however small its block was. So under --sample the counts of
/// blocks say nothing, and a few samples may fall on what is kept once.
Allowance allowing_for_samples(Allowance allowance, uint64_t sample_bytes) {
  constexpr uint64_t kFewSamples = 4;
  return sample_bytes == 0 ? allowance : Allowance{.bytes = Allowance().bytes + kFewSamples * sample_bytes};
}

}  // namespace

absl::flat_hash_set<StackId> kept_once_by_runtimes(const Job& job, const Process& process,
                                                   const std::function<bool(StackId)>& has_other_excuse) {
  struct Candidate {
    const capture::StackTotals* row;
    const Keeper* keeper;
    bool comes_last;
  };
  std::vector<Candidate> candidates;
  KeeperFinder finder;
  for (const capture::StackTotals& row : process.host.stacks) {
    if (row.totals.leaked_bytes == 0) continue;
    if (const Keeper* keeper = finder.find(job.stacks, row.stack))
      candidates.push_back({&row, keeper, has_other_excuse(row.stack)});
  }
  // The fewest blocks come first, so that stdout's buffer stays excused beside a loop that leaks streams.
  std::ranges::stable_sort(candidates, {}, [](const Candidate& each) {
    return std::tuple(each.comes_last, each.row->totals.leaked_blocks);
  });

  const uint64_t sample_bytes = job.file_of(process).run.sample_bytes;
  absl::flat_hash_map<std::pair<base::FrameId, const Keeper*>, capture::HeapTotals> used_by_place;
  absl::flat_hash_set<StackId> excused;
  for (const Candidate& each : candidates) {
    const Allowance allowance = allowing_for_samples(each.keeper->allowance, sample_bytes);
    capture::HeapTotals& used =
        used_by_place[{job.stacks.nodes()[index_of(each.row->stack)].frame, each.keeper}];
    capture::HeapTotals with_it = used;
    with_it += each.row->totals;
    const bool fits = with_it.leaked_blocks <= allowance.blocks && with_it.leaked_bytes <= allowance.bytes;
    if (!fits && with_it.leaked_blocks > 1) continue;
    used = with_it;
    excused.insert(each.row->stack);
  }
  return excused;
}

}  // namespace memtally::analysis
