#include "memtally/stack_tree.hpp"

#include <absl/container/flat_hash_map.h>
#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <tuple>

#include "base/frame_tree.hpp"
#include "base/guarded.hpp"
#include "library/stacks/stack_body.hpp"

namespace memtally {
namespace library {

struct Weighed {
  uint64_t events = 0;
  uint64_t weight = 0;

  void operator+=(const Weighed& other) {
    events += other.events;
    weight += other.weight;
  }
};

/// A StackTree without its lock. Captured stacks wait outside the tree until somebody needs their names.
struct WeighedTree {
  std::vector<Frame> trimmed(const Stack& stack) const {
    std::vector<Frame> path = stack.frames();
    const auto matches_innermost = [&](const std::string& pattern) {
      return fnmatch(pattern.c_str(), path.back().function.c_str(), 0) == 0;
    };
    while (!path.empty() && std::any_of(trim_patterns.begin(), trim_patterns.end(), matches_innermost))
      path.pop_back();
    if (path.empty()) path.push_back({.function = "<unknown>"});
    return path;
  }

  void insert(const Stack& stack, const Weighed& amount) {
    base::StackId node{};
    for (const Frame& frame : trimmed(stack)) {
      auto id = frame_ids.find(frame);
      if (id == frame_ids.end()) {
        frames.push_back(frame);
        id = frame_ids.emplace(frame, static_cast<base::FrameId>(frames.size() - 1)).first;
      }
      node = tree.child(node, id->second);
    }
    self.resize(tree.nodes().size());
    self[index_of(node)] += amount;
  }

  const Stack& latest() {
    if (last_waiting) last = waiting.at(std::exchange(last_waiting, 0)).first;
    return last;
  }

  void insert_waiting() {
    latest();
    for (auto entry = waiting.begin(); entry != waiting.end(); waiting.erase(entry++))
      insert(entry->second.first, entry->second.second);
  }

  StackTree::Unit unit{};
  std::vector<std::string> trim_patterns;
  Weighed total;
  Stack last;
  uint64_t last_waiting = 0;  ///< If not 0, stands in for `last`, which would cost two atomic counts to set.
  absl::flat_hash_map<uint64_t, std::pair<Stack, Weighed>> waiting;  ///< By fingerprint.

  base::FrameTree tree;
  std::vector<Weighed> self{1};  ///< By StackId.
  std::vector<Frame> frames;     ///< By FrameId.
  absl::flat_hash_map<Frame, base::FrameId> frame_ids;
};

}  // namespace library

namespace {

using library::Weighed;
using library::WeighedTree;

const char* symbol_of(StackTree::Unit unit) {
  return unit == StackTree::Unit::bytes ? "bytes" : unit == StackTree::Unit::nanoseconds ? "ns" : "events";
}

}  // namespace

struct StackTree::State : base::Guarded<WeighedTree> {};

StackTree::StackTree(Unit unit, std::vector<std::string> trim_patterns) : state_(new State) {
  state_->lock().value = {.unit = unit, .trim_patterns = std::move(trim_patterns)};
}

StackTree::StackTree(const StackTree& other) : state_(new State) { *this = other; }

StackTree& StackTree::operator=(const StackTree& other) {
  if (this == &other) return *this;
  // Holding both locks at once could deadlock.
  WeighedTree copy = other.state_->lock().value;
  state_->lock().value = std::move(copy);
  return *this;
}

StackTree::~StackTree() = default;

void StackTree::record(uint64_t weight, const Stack& stack) {
  const uint64_t fingerprint = library::StackBody::fingerprint_of(stack);
  const auto weighed = state_->lock();
  if (fingerprint) {
    Weighed& amount =
        weighed->waiting.try_emplace(fingerprint, std::cref(stack), Weighed{}).first->second.second;
    amount += {1, weight};
  } else {
    weighed->insert(stack, {1, weight});
    weighed->last = stack;
  }
  weighed->total += {1, weight};
  weighed->last_waiting = fingerprint;
}

void StackTree::reset() {
  const auto weighed = state_->lock();
  weighed.value = {.unit = weighed->unit, .trim_patterns = weighed->trim_patterns};
}

StackTree::Unit StackTree::unit() const { return state_->lock()->unit; }

uint64_t StackTree::total_events() const { return state_->lock()->total.events; }

uint64_t StackTree::total_weight() const { return state_->lock()->total.weight; }

size_t StackTree::unique_branches() const {
  const auto weighed = state_->lock();
  weighed->insert_waiting();
  return std::count_if(weighed->self.begin(), weighed->self.end(),
                       [](const Weighed& w) { return w.events != 0; });
}

std::optional<Stack> StackTree::last_descriptor() const {
  const auto weighed = state_->lock();
  if (weighed->total.events == 0) return std::nullopt;
  return Stack(weighed->trimmed(weighed->latest()));
}

std::vector<StackTree::Node> StackTree::nodes() const {
  const auto weighed = state_->lock();
  weighed->insert_waiting();
  const std::vector<base::StackNode>& links = weighed->tree.nodes();
  const auto frame_at = [&](size_t node) -> const Frame& {
    return weighed->frames[index_of(links[node].frame)];
  };

  std::vector<Weighed> inclusive = weighed->self;
  std::vector<std::vector<size_t>> children(inclusive.size());
  for (size_t node = inclusive.size() - 1; node > 0; --node) {
    inclusive[index_of(links[node].parent)] += inclusive[node];
    children[index_of(links[node].parent)].push_back(node);
  }

  std::vector<Node> listed;
  std::vector<std::pair<size_t, size_t>> to_visit{{0, 0}};  // A node, and its children's depth.
  while (!to_visit.empty()) {
    const auto [node, depth] = to_visit.back();
    to_visit.pop_back();
    if (node != 0) {
      listed.push_back({frame_at(node), depth - 1, inclusive[node].events, inclusive[node].weight,
                        weighed->self[node].weight, children[node].empty()});
    }
    // Last first, since they come off the back.
    std::sort(children[node].begin(), children[node].end(), [&](size_t a, size_t b) {
      return std::tie(inclusive[a].weight, frame_at(b)) < std::tie(inclusive[b].weight, frame_at(a));
    });
    for (const size_t child : children[node]) to_visit.emplace_back(child, depth + 1);
  }
  return listed;
}

std::string StackTree::render(bool with_weights) const {
  const char* const symbol = symbol_of(unit());
  std::string text;
  for (const Node& node : nodes()) {
    std::string name = to_string(node.frame);
    std::replace_if(
        name.begin(), name.end(), [](unsigned char c) { return c < ' '; }, ' ');
    text.append(3 * node.depth, ' ').append(name);
    if (with_weights)
      text += fmt::format("  [{} {}, {} {}]", node.weight, symbol, node.events,
                          node.events == 1 ? "call" : "calls");
    text += '\n';
  }
  return text;
}

}  // namespace memtally
