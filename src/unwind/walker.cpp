#include "unwind/walker.hpp"

#include <unwind.h>

#include <algorithm>
#include <atomic>
#include <cerrno>

#include "unwind/rule_cache.hpp"

namespace memtally::unwind {

constinit RuleCache rule_cache;
constinit std::atomic<uint32_t> module_generation;

void forget_modules() {
  rule_cache.clear();
  module_generation.fetch_add(1, std::memory_order_release);
}

void Walker::walk_generally(const Registers& innermost) {
  struct Walk {
    Walker& walker;
    uintptr_t first_ip;
  } walk{*this, innermost.ip};
  const auto visit = [](_Unwind_Context* context, void* data) {
    auto& [walker, first_ip] = *static_cast<Walk*>(data);
    int is_interrupted = 0;
    uintptr_t ip = _Unwind_GetIPInfo(context, &is_interrupted);
    if (ip == 0) return _URC_END_OF_STACK;
    ip += is_interrupted;
    if (walker.depth_ == 0 && ip != first_ip) return _URC_NO_REASON;
    walker.is_truncated_ = walker.depth_ == kMaxFrames;
    if (walker.is_truncated_) return _URC_END_OF_STACK;
    walker.frames_[walker.depth_++] = {{ip, _Unwind_GetCFA(context), 0}};
    return _URC_NO_REASON;
  };

  depth_ = reused_ = 0;
  is_truncated_ = is_reusable_ = false;
  generation_ = current_generation();
  const int saved_errno = errno;
  _Unwind_Backtrace(visit, &walk);
  errno = saved_errno;

  std::reverse(frames_.begin(), frames_.begin() + depth_);
  uint64_t hash = seed();
  for (Frame& frame : std::span(frames_).first(depth_)) frame.hash = hash = extend_hash(hash, frame.ip);
}

#ifndef __x86_64__
void Walker::walk(const Registers& innermost) { walk_generally(innermost); }

// The general walk finds its first frame by the address alone.
Registers skip_to(const Registers&, uintptr_t return_address) { return {return_address}; }

bool is_readable(uintptr_t, uintptr_t) { return false; }
#endif

}  // namespace memtally::unwind
