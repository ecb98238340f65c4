// Where a stack comes from, in the few frames that a person needs: their own code first.
#pragma once

#include <limits>
#include <string>
#include <vector>

#include "analysis/stacks/stacks.hpp"

namespace memtally::analysis {

struct Site {
  /// Innermost first, and never empty: the user's own frame and its callers. A stack that has none of the
  /// user's shows its innermost library frames, and failing those its plumbing.
  std::vector<const Symbol*> frames;
  /// What the user's frame was doing: "import torch", "std::vector<…>::push_back", "fopen". May be empty.
  std::string via;
  bool is_estimate = false;  ///< Its bytes are those of sampled Python objects.
  const Symbol* thread =
      nullptr;  ///< If another thread did the work: the marker that says how the two relate.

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

/// The sites of many stacks. What stacks have in common is walked once, however deep it is.
class Sites {
 public:
  Sites(const Stacks& stacks, size_t depth) : stacks_(stacks), depth_(depth) {}

  /// A hash that is the same for stacks whose sites read alike.
  uint64_t key(StackId stack);
  Site site(StackId stack);

 private:
  friend Site site_of(const Stacks& stacks, StackId stack, size_t depth);
  enum class Rank : uint8_t;
  enum class Callee : uint8_t;
  using Id = uint32_t;

  /// The site of a stack. Most frames change nothing, so most stacks share their caller's.
  struct Step {
    const Symbol* frame = nullptr;
    const Symbol* callee = nullptr;
    const Symbol* thread = nullptr;  ///< The marker below `frame` at which another thread's frames begin.
    bool is_estimate = false;
    uint64_t key = 0;
    Id caller = 0;
    Rank rank{};
    Callee callee_kind{};
  };

  static Rank rank_of(const Symbol& symbol);
  static Callee kind_of_callee(const Symbol& symbol, Callee so_far);
  static std::string callee_text(const Step& step);
  static std::string via_text(const Step& step);
  Id descend(Id from, const Symbol& symbol);
  Id find(StackId stack);
  Site site_at(Id id) const;

  const Stacks& stacks_;
  size_t depth_;
  std::vector<Step> steps_{Step{}};  ///< The first is the empty stack's.
  std::vector<Id> ids_;              ///< By StackId; zero until it is asked for.
  std::vector<StackId> pending_;
};

}  // namespace memtally::analysis
