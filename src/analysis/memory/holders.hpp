// Who holds a process's memory, by the variables that a reader can act on.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/job.hpp"
#include "analysis/stack_metric.hpp"
#include "analysis/stacks/site.hpp"

namespace memtally::analysis {

/// What one variable holds, or one kind of memory that none does. No byte is in two of them.
///
/// An attribute of a single object counts as a variable of its own, so `store.index` is apart from the rest
/// of `store`.
struct Holding {
  uint32_t step = 0;  ///< Where it begins.
  capture::HolderKind kind{};
  std::string title;  ///< "store.index, a local of main() in app.py". Empty for the sum of the small ones.
  bool is_users = false;
  bool is_possible = false;  ///< Most of it is reached through a word that may only look like a pointer.
  uint64_t bytes = 0;
  std::vector<StackValue> stacks;
};

/// A look's steps, which are known by their positions in its list of holders.
class HolderTree {
 public:
  explicit HolderTree(const capture::Look& look);

  const capture::Holder& operator[](uint32_t step) const { return look_.holders[step]; }
  uint64_t total_bytes() const { return total_bytes_; }
  /// With those of the later steps.
  uint64_t bytes_from(uint32_t step) const { return bytes_from_[step]; }
  /// Largest first. Without a step, the roots.
  const std::vector<uint32_t>& children(std::optional<uint32_t> step = {}) const {
    return step ? children_[*step] : roots_;
  }
  /// Of the step's own bytes.
  const std::vector<StackValue>& stacks(uint32_t step) const { return stacks_[step]; }

  /// Largest first.
  const std::vector<Holding>& holdings() const { return holdings_; }

  /// The scope, and then each name and type from the root to the step.
  std::vector<std::string> path(uint32_t step) const;
  /// "data: 40 ndarray", or for a root "log, a local of main() in app.py".
  std::string label(uint32_t step) const;
  /// The way to most of its bytes: "list → 40 Record → data: 40 ndarray → 40 buffers".
  std::string chain(const Holding& holding) const;

 private:
  bool is_variable(uint32_t step) const;
  std::string title(uint32_t step) const;
  std::string objects_text(uint32_t step) const;

  const capture::Look& look_;
  uint64_t total_bytes_ = 0;
  std::vector<uint64_t> bytes_from_;
  std::vector<uint32_t> roots_;
  std::vector<std::vector<uint32_t>> children_;
  std::vector<std::vector<StackValue>> stacks_;
  std::vector<bool> is_single_;  ///< The step and those before it have one object each, and are named.
  std::vector<Holding> holdings_;
};

/// The one that has most of what the site had allocated at a look, if that was at least a quarter of `bytes`.
std::optional<Holding> holder_of(const Job& job, const Process& process, const Site& site, uint64_t bytes,
                                 size_t depth = kUsualDepth);

}  // namespace memtally::analysis
