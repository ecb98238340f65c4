// Modules, frames and stacks, which all processes of a capture share.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/ids.hpp"

namespace memtally::capture {

using base::FrameId;
using base::StackId;

enum class ModuleId : uint32_t { none = 0 };

struct Module {
  std::string path;
  std::string build_id;  ///< In hexadecimal.
};

struct Location {
  std::string function;  ///< Demangled.
  std::string file;
  uint32_t line = 0;
};

enum class FrameKind : uint8_t {
  native,
  python,
  marker,  ///< No code: an operation's or a kernel's name, or one of the constants below.
};

/// The outermost frame of a stack that was deeper than the limit.
constexpr std::string_view kTruncatedMarker = "[truncated]";
/// The innermost frame of host memory that a driver took to back a device buffer.
constexpr std::string_view kDeviceBackingMarker = "[backs a device buffer]";
/// The innermost frame of a stack that stands for many light ones, and has only the frames that they share.
constexpr std::string_view kFoldedMarker = "[folded]";
/// Each lies between a thread's own frames and the stack of another thread that answers for them: the one
/// that was waiting for it, or else the one that started it.
constexpr std::string_view kBorrowedMarker = "[borrowed by a pool thread]";
constexpr std::string_view kStartedMarker = "[a thread that it started]";
/// Begins the innermost frame of sampled Python objects, as in "[objects: str]".
constexpr std::string_view kObjectsMarker = "[objects";
/// Begins the only frame of the arenas of an allocator inside the program, as in "[inside Python's
/// arenas]".
constexpr std::string_view kArenaMarker = "[inside ";
/// The only frame of a stack that could not be learnt.
constexpr std::string_view kUnknownMarker = "[unknown]";

struct Frame {
  FrameKind kind = FrameKind::native;
  ModuleId module = ModuleId::none;
  uint64_t offset =
      0;  ///< Inside the call instruction, as the module's ELF file numbers it. Else the address.
  /// The function, then those inlined into it, outermost first. Empty where there is no name.
  std::vector<Location> locations;
  /// The function that the instruction calls, if that is known. Unless the next frame is in it, it ended in a
  /// tail call.
  std::optional<Location> callee;
};

struct StackValue {
  StackId stack{};
  uint64_t value = 0;
};

}  // namespace memtally::capture
