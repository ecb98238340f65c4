// Where events come from: a prefix tree of call stacks, with a weight. See docs/library/stack-tree.md.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "memtally/abi.hpp"
#include "memtally/stack.hpp"

namespace memtally {

/// Thread-safe. Recording a captured stack looks up no names: the first query that needs them does.
class StackTree {
 public:
  /// What the weights measure.
  enum class Unit : uint8_t {
    events,       ///< How often something happened.
    nanoseconds,  ///< How long it took.
    bytes,        ///< How much memory it concerned.
  };

  /// One frame at one place in the tree.
  struct MEMTALLY_ABI_STRING Node {
    Frame frame;               ///< Its function and call site.
    size_t depth = 0;          ///< 0 for a root.
    uint64_t events = 0;       ///< The records that passed through it or ended in it.
    uint64_t weight = 0;       ///< Theirs together: `self_weight` plus its children's `weight`.
    uint64_t self_weight = 0;  ///< Of the records that ended in it.
    bool is_leaf = false;      ///< It has no children.
  };

  /// Each stack loses its innermost frames for as long as their functions match one of `trim_patterns`, which
  /// are shell patterns such as "myrt::dispatch*". A stack with no frames left is filed under "<unknown>".
  explicit StackTree(Unit unit = Unit::events, std::vector<std::string> trim_patterns = {});
  /// Copies the tree as it stands.
  StackTree(const StackTree& other);
  /// The same.
  StackTree& operator=(const StackTree& other);
  /// Stacks and nodes that were taken from it stay valid.
  ~StackTree();

  /// One event, at the caller's stack unless another is given.
  void record(uint64_t weight = 1, const Stack& stack = Stack::capture());
  /// Forgets every event. The unit and the patterns stay.
  void reset();

  /// What the weights measure.
  Unit unit() const;
  /// The number of `record` calls.
  uint64_t total_events() const;
  /// The sum of their weights.
  uint64_t total_weight() const;
  /// The number of distinct whole stacks, after trimming.
  size_t unique_branches() const;
  /// The latest stack, after trimming. Absent before any event.
  std::optional<Stack> last_descriptor() const;

  /// Depth-first; siblings by falling weight, then by name.
  MEMTALLY_ABI_CONTAINER std::vector<Node> nodes() const;
  /// One line per node, three spaces per level. `with_weights` appends the weight, unit and event count.
  std::string render(bool with_weights = false) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace memtally
