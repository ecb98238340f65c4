// The stacks of a whole job, in terms of symbols. Captures are merged into it, so what ranks have in common
// is held once and a StackId means the same in every process.
#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "analysis/stacks/symbol.hpp"
#include "capture/model/model.hpp"

namespace memtally::analysis {

using capture::StackId;
using capture::StackValue;

class Stacks {
 public:
  Stacks();
  Stacks(Stacks&&) noexcept;
  Stacks& operator=(Stacks&&) noexcept;
  ~Stacks();

  /// Takes the only capture's stacks, whose ids stay as they are.
  void adopt(capture::Capture& capture, std::span<const std::string> wrappers = {});
  /// Takes the stacks of one of several captures, and renumbers those that its processes hold.
  void merge(capture::Capture& capture, std::span<const std::string> wrappers = {});

  /// Indexed by StackId. A parent comes before its children.
  const std::vector<base::StackNode>& nodes() const;
  /// A node's function, then those inlined into it. Never empty. Equal symbols have the same address.
  const std::vector<const Symbol*>& symbols_of(base::FrameId frame) const { return frames_[index_of(frame)]; }
  size_t frame_count() const { return frames_.size(); }

  /// Calls `visit(symbol)` from the innermost frame outwards, until it returns false.
  void walk_outwards(StackId stack, auto visit) const {
    for (const auto& all = nodes(); stack != StackId::empty; stack = all[index_of(stack)].parent) {
      const auto& symbols = symbols_of(all[index_of(stack)].frame);
      for (auto symbol = symbols.rbegin(); symbol != symbols.rend(); ++symbol) {
        if (!visit(**symbol)) return;
      }
    }
  }

  const Symbol& innermost(StackId stack) const {
    return stack == StackId::empty ? unknown() : *symbols_of(nodes()[index_of(stack)].frame).back();
  }
  /// Whether it stands for many light stacks, and lacks some of their frames.
  bool is_folded(StackId stack) const { return innermost(stack).is_fold(); }

  /// Outermost first. The empty stack gives the one frame unknown().
  std::vector<const Symbol*> frames(StackId stack) const;

  static const Symbol& unknown();

  /// The stack that stands for those which a checkpoint leaves out. It is added after the last capture.
  StackId smaller() const { return smaller_; }
  void add_smaller();

 private:
  struct Index;
  /// Returns the frame of each of the capture's nodes.
  std::vector<base::FrameId> add_frames(const capture::Capture& capture,
                                        std::span<const std::string> wrappers);

  std::deque<Symbol> symbols_;
  std::vector<std::vector<const Symbol*>> frames_;
  std::vector<base::StackNode> adopted_;
  std::unique_ptr<Index> index_;
  StackId smaller_{};
};

}  // namespace memtally::analysis
