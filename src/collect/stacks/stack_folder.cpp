// StackDecoder: which frames a folded stack keeps. They are those that a report would show and those that
// the built-in suppressions look for, in their order, followed by the marker "[folded]".
#include <absl/container/inlined_vector.h>

#include <algorithm>

#include "collect/stacks/stack_decoder.hpp"

namespace memtally::collect {
namespace {

using wire::PythonOrigin;

/// A thread's start-up, `main` and Python's own start-up all lie within this many frames of the root.
constexpr size_t kOuterFrames = 8;

/// The positions of the frames to keep. A frame that recurs is kept once, so recursion makes no variants.
class KeptFrames {
 public:
  bool has(uint64_t identity) const { return std::ranges::count(kept_, identity, &Kept::second) > 0; }

  /// Returns whether it is new. `identity` tells frames apart.
  bool add(size_t position, uint64_t identity) {
    if (has(identity)) return false;
    kept_.emplace_back(position, identity);
    return true;
  }

  /// Outermost first.
  void for_each(auto visit) {
    std::ranges::sort(kept_);
    for (const Kept& each : kept_) visit(each.first);
  }

 private:
  using Kept = std::pair<size_t, uint64_t>;
  absl::InlinedVector<Kept, 24> kept_;
};

}  // namespace

size_t StackDecoder::below_users_code(const Thread& thread) {
  size_t below = thread.python.size();
  while (below > 0 && !is_users(thread, below - 1)) --below;
  return below;
}

// `python -c` and the interactive interpreter have no file.
bool StackDecoder::is_users(const Thread& thread, size_t index) {
  const PythonOrigin origin = thread.python[index].line->origin;
  return origin == PythonOrigin::user || (origin == PythonOrigin::generated && index == 0);
}

std::optional<size_t> StackDecoder::imported_module(const Thread& thread) {
  for (size_t i = below_users_code(thread) + 1; i < thread.python.size(); ++i) {
    const PythonLine& line = *thread.python[i].line;
    if (thread.python[i - 1].line->origin == PythonOrigin::import_machinery &&
        line.origin == PythonOrigin::library && line.function == "<module>") {
      return i;
    }
  }
  return {};
}

base::StackId StackDecoder::fold_python(const Thread& thread, std::optional<size_t> module,
                                        size_t inner_frames) {
  KeptFrames kept;
  const auto keep = [&](size_t index) {
    const PythonLine& line = *thread.python[index].line;
    return (line.origin != PythonOrigin::generated || index == 0) && kept.add(index, line.key);
  };
  const size_t below = below_users_code(thread);
  for (size_t i = below, count = 0; i-- > 0 && count < inner_frames;) count += is_users(thread, i) && keep(i);
  if (module) {
    keep(*module - 1);
    keep(*module);
  } else if (below < thread.python.size() && (inner_frames > 1 || below == 0)) {
    // What the user's line called, and the line that asked. The latter is the site if all code is installed.
    keep(thread.python.size() - 1);
    if (inner_frames > 1) keep(below);
  }
  auto stack = base::StackId::empty;
  kept.for_each([&](size_t index) { stack = table_.child(stack, frame_of(*thread.python[index].line)); });
  return stack;
}

base::StackId StackDecoder::fold_native(const Thread& thread, base::StackId stack, size_t inner_frames) {
  KeptFrames kept;
  const auto keep = [&](size_t index) {
    const uint64_t address = thread.native[index].address;
    return !kept.has(address) && frame_at(address) && kept.add(index, address);
  };
  const size_t first =
      thread.python.empty() ? 0 : std::min<size_t>(thread.python.back().outside, thread.native.size());
  const bool keeps_outer = thread.python.empty() && inner_frames > 1;
  // The innermost frame comes first, so that it is never left out as a repeat.
  size_t inner = thread.native.size();
  for (size_t count = 0; inner > first && count < inner_frames;) count += keep(--inner);
  for (size_t i = 0; keeps_outer && i < std::min(inner, kOuterFrames); ++i) keep(i);
  kept.for_each([&](size_t index) {
    stack = table_.child(stack, frame_at(thread.native[index].address).value_or(base::FrameId{}));
  });
  return stack;
}

base::StackId StackDecoder::folded(const Thread& thread, std::optional<size_t> module, size_t inner_frames) {
  auto stack = base::StackId::empty;
  if (inner_frames > 0) stack = fold_python(thread, module, inner_frames);
  if (!module) stack = fold_native(thread, stack, inner_frames);
  return table_.with_marker(stack, capture::kFoldedMarker);
}

}  // namespace memtally::collect
