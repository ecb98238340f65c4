// The calling thread's return addresses by libgcc's unwinder, which is the reference for ours.
#pragma once

#include <unwind.h>

#include <algorithm>
#include <span>

#include "unwind/walker.hpp"

namespace memtally::unwind {

/// Whether libgcc finds the frames that `walker` has just found. It allocates nothing.
[[gnu::noinline]] inline bool libgcc_agrees(const Walker& walker) {
  struct Walk {
    std::span<const Frame> rest;
    bool has_begun = false;
    bool differs = false;
  } walk{walker.frames()};
  const auto visit = [](_Unwind_Context* context, void* data) {
    auto& [rest, has_begun, differs] = *static_cast<Walk*>(data);
    int is_interrupted = 0;
    const uintptr_t ip = plain_address(_Unwind_GetIPInfo(context, &is_interrupted));
    if (ip == 0) return _URC_END_OF_STACK;
    // On AArch64, libgcc gives an interrupted frame the address of the saved registers as its CFA.
    const bool is_next = !rest.empty() && rest.back().ip == ip + is_interrupted &&
                         (is_interrupted || rest.back().sp == _Unwind_GetCFA(context));
    if (is_next) rest = rest.first(rest.size() - 1);
    differs = has_begun && !is_next;
    has_begun = has_begun || is_next;
    return differs ? _URC_END_OF_STACK : _URC_NO_REASON;
  };
  _Unwind_Backtrace(visit, &walk);
  return walk.has_begun && walk.rest.empty() && (!walk.differs || walker.is_truncated());
}

}  // namespace memtally::unwind
