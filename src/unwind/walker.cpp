#include "unwind/walker.hpp"

#include <unwind.h>

#include <algorithm>
#include <atomic>
#include <cerrno>

#include "unwind/frame_cursor.hpp"
#include "unwind/rule_cache.hpp"

namespace memtally::unwind {

constinit RuleCache rule_cache;
constinit std::atomic<uint32_t> module_generation;

namespace {

/// Calls `visit(ip, sp, is_interrupted)` for the calling thread's frames, from the innermost, while it is
/// true.
template <class Visit>
[[gnu::always_inline]] inline void for_each_frame(Visit visit) {
  // Tables that are wrong can lead in a circle.
  size_t steps_left = 2 * Walker::kMaxFrames;
#ifdef MEMTALLY_OWN_UNWINDER
  FrameCursor cursor;
  while (--steps_left > 0 && cursor.step() && visit(cursor.ip(), cursor.sp(), cursor.is_interrupted()))
    continue;
#else
  auto on_frame = [&](_Unwind_Context* context) {
    int is_interrupted = 0;
    const uintptr_t ip = _Unwind_GetIPInfo(context, &is_interrupted);
    return --steps_left > 0 && ip != 0 && visit(ip + is_interrupted, _Unwind_GetCFA(context), is_interrupted);
  };
  const int saved_errno = errno;
  _Unwind_Backtrace(
      [](_Unwind_Context* context, void* data) {
        return (*static_cast<decltype(on_frame)*>(data))(context) ? _URC_NO_REASON : _URC_END_OF_STACK;
      },
      &on_frame);
  errno = saved_errno;
#endif
}

}  // namespace

void forget_modules() {
  rule_cache.clear();
  module_generation.fetch_add(1, std::memory_order_release);
}

bool has_left_call(uintptr_t caller_sp) {
  bool has_left = false;
  for_each_frame([&](uintptr_t, uintptr_t sp, bool is_interrupted) {
    has_left = !is_interrupted && sp >= caller_sp;
    return !is_interrupted && !has_left;
  });
  return has_left;
}

[[gnu::noinline]] void Walker::walk_generally(const Registers& innermost) {
  depth_ = reused_ = 0;
  is_truncated_ = is_reusable_ = false;
  generation_ = current_generation();
  for_each_frame([&](uintptr_t ip, uintptr_t sp, bool) {
    if (depth_ == 0 && ip != innermost.ip) return true;
    is_truncated_ = depth_ == kMaxFrames;
    if (!is_truncated_) frames_[depth_++] = {{ip, sp, 0}};
    return !is_truncated_;
  });

  std::reverse(frames_.begin(), frames_.begin() + depth_);
  uint64_t hash = seed();
  for (Frame& frame : std::span(frames_).first(depth_)) frame.hash = hash = extend_hash(hash, frame.ip);
}

#ifndef MEMTALLY_OWN_UNWINDER
void Walker::walk(const Registers& innermost) { walk_generally(innermost); }

// The general walk finds its first frame by the address alone.
Registers skip_to(const Registers&, uintptr_t return_address) { return {return_address}; }
#endif

}  // namespace memtally::unwind
