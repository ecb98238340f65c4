// The trees that a flame graph draws: at three levels of detail, from the outermost frame and from the
// innermost. Each is cut to size only after it has been summed, so every total in it is exact.
#pragma once

#include <memory>

#include "analysis/stacks/call_tree.hpp"

namespace memtally::analysis {

enum class FlameDetail : uint8_t {
  own_code,   ///< The frames of each stack's Site, and what the innermost of them was doing.
  libraries,  ///< All but plumbing.
  all_frames,
};

struct Flame {
  CallTree tree;
  bool is_pruned = false;  ///< Its lightest nodes are missing; their values are in their ancestors' totals.
};

struct FlamePair {
  Flame top_down;
  Flame inverted;  ///< The root's children are the innermost frames, and theirs are their callers.
};

/// It remembers each stack's site, so one should serve all metrics and processes. The trees that it gives
/// refer to it and to the stacks.
class FlameMaker {
 public:
  /// With `old_stacks` it compares two jobs, and tells frames apart by Symbol::stable_name().
  explicit FlameMaker(const Stacks& stacks, const Stacks* old_stacks = nullptr);
  ~FlameMaker();

  FlamePair make(std::span<const StackValue> values, std::span<const StackValue> old_values,
                 FlameDetail detail, size_t most_nodes);

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace memtally::analysis
