// The paths by which the search has reached its nodes, with alike ones merged.
//
// A list of a million records has three steps, however long it is: the list, the records, and their
// attribute. A step that a path has already taken leads back to where it first did, so a linked list or a
// tree has as few.
#pragma once

#include <tuple>
#include <vector>

#include "capture/model/holder_model.hpp"
#include "holders/edges.hpp"

namespace memtally::holders {

/// 0 stands for none.
using StepId = uint32_t;

struct Step {
  StepId parent = 0;  ///< Always an earlier one.
  StepId root = 0;
  NameId scope{};
  NameId name{};
  NameId type{};
  capture::HolderKind kind{};
  bool is_users = false;
  bool is_possible = false;
  uint8_t depth = 0;
  uint64_t objects = 0;
};

class PathTree {
 public:
  explicit PathTree(Names& names);

  /// A root stands for a variable, and has no objects itself: what it points to are its children.
  StepId add_root(capture::HolderKind kind, Variable variable, bool is_users);
  /// Counts one object at the step that it returns, unless that is an earlier step of another type.
  StepId add_child(StepId parent, NameId name, NameId type, bool is_possible);

  const Step& operator[](StepId id) const { return steps_[id]; }
  StepId size() const { return static_cast<StepId>(steps_.size()); }

 private:
  /// Nobody reads a longer path to its end.
  static constexpr uint8_t kMaxDepth = 16;
  /// The search goes from the roots outwards, so the steps that are left out are the innermost.
  static constexpr size_t kMaxSteps = 1 << 20;

  StepId find_child(StepId parent, NameId name, NameId type, bool is_possible);

  std::vector<Step> steps_{1};
  absl::flat_hash_map<std::tuple<capture::HolderKind, NameId, NameId, bool>, StepId> roots_;
  absl::flat_hash_map<std::tuple<StepId, NameId, NameId, bool>, StepId> children_;
  NameId block_;
  NameId buffer_;
  NameId autograd_;
};

}  // namespace memtally::holders
