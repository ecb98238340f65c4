#include "probe/hooks/heap/new_hooks.hpp"

#include <algorithm>
#include <new>
#include <utility>

#include "probe/hooks/heap/recording.hpp"
#include "probe/runtime/symbol_table.hpp"

// Each operator: its symbol, its name, and the parameters and arguments that follow the first.
// clang-format off
#define MEMTALLY_NEW_OPERATORS(X)                                                                               \
  X(_Znwm, new, (), (), 1)                                                                                      \
  X(_Znam, new[], (), (), 1)                                                                                    \
  X(_ZnwmSt11align_val_t, new, (, Align a), (, a), size_t(a))                                                   \
  X(_ZnamSt11align_val_t, new[], (, Align a), (, a), size_t(a))
#define MEMTALLY_NOTHROW_NEW_OPERATORS(X)                                                                       \
  X(_ZnwmRKSt9nothrow_t, new, (, Tag t), (, &t), 1)                                                             \
  X(_ZnamRKSt9nothrow_t, new[], (, Tag t), (, &t), 1)                                                           \
  X(_ZnwmSt11align_val_tRKSt9nothrow_t, new, (, Align a, Tag t), (, a, &t), size_t(a))                          \
  X(_ZnamSt11align_val_tRKSt9nothrow_t, new[], (, Align a, Tag t), (, a, &t), size_t(a))
#define MEMTALLY_DELETE_OPERATORS(X)                                                                            \
  X(_ZdlPv, delete, (), ())                                                                                     \
  X(_ZdaPv, delete[], (), ())                                                                                   \
  X(_ZdlPvm, delete, (, size_t n), (, n))                                                                       \
  X(_ZdaPvm, delete[], (, size_t n), (, n))                                                                     \
  X(_ZdlPvRKSt9nothrow_t, delete, (, Tag t), (, &t))                                                            \
  X(_ZdaPvRKSt9nothrow_t, delete[], (, Tag t), (, &t))                                                          \
  X(_ZdlPvSt11align_val_t, delete, (, Align a), (, a))                                                          \
  X(_ZdaPvSt11align_val_t, delete[], (, Align a), (, a))                                                        \
  X(_ZdlPvmSt11align_val_t, delete, (, size_t n, Align a), (, n, a))                                            \
  X(_ZdaPvmSt11align_val_t, delete[], (, size_t n, Align a), (, n, a))                                          \
  X(_ZdlPvSt11align_val_tRKSt9nothrow_t, delete, (, Align a, Tag t), (, a, &t))                                 \
  X(_ZdaPvSt11align_val_tRKSt9nothrow_t, delete[], (, Align a, Tag t), (, a, &t))
#define MEMTALLY_OPERATORS(X) MEMTALLY_NEW_OPERATORS(X) MEMTALLY_NOTHROW_NEW_OPERATORS(X) MEMTALLY_DELETE_OPERATORS(X)
// clang-format on

namespace memtally::probe {
namespace {

#define MEMTALLY_INDEX(symbol, ...) k##symbol,
#define MEMTALLY_SYMBOL(symbol, ...) #symbol,
enum Operator { MEMTALLY_OPERATORS(MEMTALLY_INDEX) };
constexpr std::array kOperatorSymbols{MEMTALLY_OPERATORS(MEMTALLY_SYMBOL)};

constinit std::array<void*, kOperatorSymbols.size()> next_operators{};

template <class... Rest>
[[gnu::always_inline]] inline void* new_block(Operator which, size_t alignment, size_t bytes, Rest... rest) {
  const NextFunctions& functions = next();
  const auto real = reinterpret_cast<void* (*)(size_t, Rest...)>(next_operators[which]);
  if (functions.is_from_allocator(real)) {
    return allocate_block(bytes, [=](auto&) {
      return reinterpret_cast<decltype(real)>(next_operators[which])(bytes, rest...);
    });
  }
  const size_t rounded = (std::max<size_t>(bytes, 1) + alignment - 1) & -alignment;
  if (rounded != bytes) {
    local.rounded_bytes = rounded;
    local.requested_bytes = bytes;
    // This sends malloc down its slow path, which samples by the size that the program asked for.
    local.more_skip_bytes += std::exchange(local.skip_bytes, 0);
  }
  return real(bytes, rest...);
}

template <class... Rest>
[[gnu::always_inline]] inline void delete_block(Operator which, void* block, Rest... rest) {
  const NextFunctions& functions = next();
  const auto real = reinterpret_cast<void (*)(void*, Rest...)>(next_operators[which]);
  if (functions.is_from_allocator(real) && !skip_release(block)) record_release(block);
  real(block, rest...);
}

}  // namespace

void find_operators() {
  std::array<Lookup, kOperatorSymbols.size()> lookups{};
  for (size_t i = 0; i < lookups.size(); ++i) lookups[i] = {kOperatorSymbols[i], nullptr, &next_operators[i]};
  find_next(lookups);
}

void withdraw_unmatched_operators() {
  if (std::ranges::count(next_operators, nullptr) == 0) return;
  const SymbolTable ours(resolved_next.probe);
  const SymbolTable::Editor editor(ours);
  for (size_t i = 0; i < kOperatorSymbols.size(); ++i) {
    if (!next_operators[i]) editor.withdraw(kOperatorSymbols[i]);
  }
}

}  // namespace memtally::probe

using Align = std::align_val_t;
using Tag = const std::nothrow_t&;

// NOLINTBEGIN(bugprone-macro-parentheses): these paste parameter lists
#define MEMTALLY_LIST(...) __VA_ARGS__
#define MEMTALLY_DEFINE_NEW(symbol, name, parameters, arguments, alignment, ...)                             \
  [[gnu::visibility("default")]] void* operator name(size_t bytes MEMTALLY_LIST parameters) __VA_ARGS__ {    \
    return memtally::probe::new_block(memtally::probe::k##symbol, alignment, bytes MEMTALLY_LIST arguments); \
  }
#define MEMTALLY_DEFINE_NOTHROW_NEW(...) MEMTALLY_DEFINE_NEW(__VA_ARGS__, noexcept)
#define MEMTALLY_DEFINE_DELETE(symbol, name, parameters, arguments)                                  \
  [[gnu::visibility("default")]] void operator name(void* block MEMTALLY_LIST parameters) noexcept { \
    memtally::probe::delete_block(memtally::probe::k##symbol, block MEMTALLY_LIST arguments);        \
  }
// NOLINTEND(bugprone-macro-parentheses)

MEMTALLY_NEW_OPERATORS(MEMTALLY_DEFINE_NEW)
MEMTALLY_NOTHROW_NEW_OPERATORS(MEMTALLY_DEFINE_NOTHROW_NEW)
MEMTALLY_DELETE_OPERATORS(MEMTALLY_DEFINE_DELETE)
