// What a buffer log is told, and what it keeps. Plain values. See docs/library/buffer-log.md.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "memtally/abi.hpp"
#include "memtally/error.hpp"
#include "memtally/stack.hpp"

namespace memtally {

/// Memory that a runtime has reserved in order to place buffers in it: a pool or an arena.
struct MEMTALLY_ABI_STRING PoolInfo {
  std::string name{};    ///< A capture adds up the pools of one name.
  uint64_t bytes = 0;    ///< What it reserves.
  std::string device{};  ///< Empty for the host.
};

/// A buffer, or a view laid over one. Leave out what you do not know.
struct MEMTALLY_ABI_CONTAINER BufferInfo {
  uint64_t id = 0;                     ///< 0 lets the log choose. Never use one twice, so never an address.
  std::string name{};                  ///< Such as "layer1.weight".
  std::string data_type{};             ///< The element type, such as "f32".
  uint64_t length = 0;                 ///< The number of elements.
  uint64_t bytes = 0;                  ///< The size. A view's is shown, but added to no total.
  std::vector<int64_t> shape{};        ///< Empty if not known, or for a scalar, whose `length` is 1.
  uint64_t pool = 0;                   ///< The id of the pool that it lies in, or 0.
  std::string device{};                ///< Empty for that of its pool or viewed buffer, else the host.
  std::vector<uint64_t> references{};  ///< The ids of the arrays and views that share it.
  uint64_t view_of = 0;                ///< Makes it a view, and one of the references, of this buffer.
  std::vector<int64_t> strides{};      ///< Kept for a view only.
  std::string array_kind{};            ///< Kept for a view only: the runtime's own word, such as "dense".

  /// Compares every field.
  bool operator==(const BufferInfo&) const = default;
};

/// One event in a buffer's life, with the buffer as it was at that moment.
struct MEMTALLY_ABI_CONTAINER BufferEntry : BufferInfo {
  std::string status = "created";  ///< "created", "destroyed", or an annotation's label.
  Stack stack;                     ///< Of the code that caused the event.
  int32_t thread = 0;              ///< That code's thread, as gettid() numbers it.
  uint64_t timestamp_ns = 0;       ///< By the log's clock.
  uint64_t sequence = 0;           ///< From 1. It rises with each event, and defines their order.

  /// Compares every field.
  bool operator==(const BufferEntry&) const = default;
};

/// Every field as `name=value`.
std::string to_string(const BufferEntry& entry);

/// Text from which load_entries gives equal entries, on any machine and in any later release.
std::string save_entries(std::span<const BufferEntry> entries);

/// Throws Error, naming the entry and the field, if `text` is not whole or not from save_entries.
MEMTALLY_ABI_CONTAINER std::vector<BufferEntry> load_entries(std::string_view text);

}  // namespace memtally

/// Equal entries hash alike.
template <>
struct std::hash<memtally::BufferEntry> {
  size_t operator()(const memtally::BufferEntry& entry) const;
};
