// Growth by the code that it comes from. growth.hpp decides which stacks grow.
#pragma once

#include <vector>

#include "analysis/job.hpp"
#include "analysis/memory/growth.hpp"
#include "analysis/stack_metric.hpp"
#include "analysis/stacks/site.hpp"

namespace memtally::analysis {

/// The growing stacks of one heap that show the same frames. Their bytes and rates are summed.
struct Grower : Growth {
  const Process* process = nullptr;
  const Heap* heap = nullptr;
  Site site;  ///< It has a `via` only if they all share it.
};

/// What stands for `via` if the memory is in no heap's totals, such as "[thread stacks]". Otherwise empty.
std::string_view measured_text(capture::SeriesKind kind);

/// Of each of the selection's heaps, largest first. Those of different heaps must not be added.
std::vector<Grower> growers(const Selection& selection, size_t depth = kUsualDepth);

/// The innermost line of the user's under which 95% of a heap's growth lies. Null if there is none.
const Symbol* common_caller(const Stacks& stacks, const Process& process, const Heap& heap);
/// The same for any bytes.
const Symbol* common_caller(const Stacks& stacks, std::span<const StackValue> values);

/// Less growth than this is not worth a person's time.
constexpr uint64_t kNotableGrowthBytes = 1 << 20;

/// All of a heap's growth together.
Growth total_growth(const Process& process, const Heap& heap);

struct HeapGrowth : Growth {
  const Heap* heap = nullptr;
};

/// The one of `heaps` that has grown most. There must be one.
HeapGrowth highest_growth(const Process& process, std::span<const Heap* const> heaps);

/// "1.20 MiB a step" where steps were marked, else "3.40 MiB/s".
std::string rate_text(const Growth& growth);

}  // namespace memtally::analysis
