// The one rule that says whether a series of bytes grows. docs/reference/concepts.md gives it in three
// sentences, and tests/unit/analysis/growth_families_test.cpp measures its misses and false alarms.
//
//     bytes  │          ╭╮ ╭─╮╭──── top          The floor is the least that is held from then until the top.
//            │   ╭╮ ╭─╮╭╯╰─╯ ╰╯     ╲            Temporaries and warm-ups do not lift it.
//            │ ╭─╯╰─╯ ╰╯             ╲
//            └─first─────────────────────
#pragma once

#include <cstdint>
#include <optional>
#include <span>

namespace memtally::analysis {

struct Rise {
  size_t first = 0;  ///< The last window before it rose.
  size_t top = 0;    ///< The window of its last rise.
  uint64_t bytes = 0;
};

/// `work_ns` is the processor time in each window. If it is empty, all windows count alike.
std::optional<Rise> find_rise(std::span<const uint64_t> bytes, std::span<const uint64_t> work_ns);

}  // namespace memtally::analysis
