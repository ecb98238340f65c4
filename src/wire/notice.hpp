// How any source tells the user that it could not record something.
#pragma once

#include "wire/message.hpp"

namespace memtally::wire {

/// Becomes a warning of the process. Repeats of one text are shown once.
struct Notice {
  static constexpr Kind kKind = kind_in(Family::process, 0);
  std::string_view text;     ///< One sentence: what is missing, why, and the remedy if there is one.
  uint64_t lost_events = 0;  ///< If not zero, the capture is incomplete.
  void fields(auto& visit) { visit(text, lost_events); }
};

/// Some of the process's allocations go unseen, so its heap figures may be too low.
struct HeapGap {
  static constexpr Kind kKind = kind_in(Family::process, 20);
  std::string_view reason;  ///< A clause, such as "it loaded a library with dlmopen".
  void fields(auto& visit) { visit(reason); }
};

}  // namespace memtally::wire
