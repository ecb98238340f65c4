// Where a stack comes from, in the few frames that a person needs: their own code first.
#pragma once

#include <limits>
#include <string>
#include <vector>

#include "analysis/stacks.hpp"

namespace memtally::analysis {

struct Site {
  /// Innermost first, and never empty: the user's own frame and its callers. A stack that has none of the
  /// user's shows its innermost library frames, and failing those its plumbing.
  std::vector<const Symbol*> frames;
  /// What the user's frame was doing: "import torch", "std::vector<…>::push_back", "fopen". May be empty.
  std::string via;

  bool operator==(const Site&) const = default;
  /// "train.py:19"; without a line, the function's name.
  std::string place() const;
  /// "forward (train.py:19)".
  std::string head() const;
  /// "step:24 ← main (run.py:7)": a file is named only where it changes. Empty if there are none.
  std::string callers() const;
  /// Both, for a sentence.
  std::string text() const;
};

/// As a depth: the whole stack, plumbing included.
constexpr size_t kAllFrames = std::numeric_limits<size_t>::max();
constexpr size_t kUsualDepth = 3;

/// `depth` is the most frames to show.
Site site_of(const Stacks& stacks, StackId stack, size_t depth = kUsualDepth);

}  // namespace memtally::analysis
