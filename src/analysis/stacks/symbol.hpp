// A frame as people see it: one function, inlined or not, with its names and the part that it plays.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "capture/model/stack_model.hpp"

namespace memtally::analysis {

/// Judged from names and paths alone. It decides what a report shows first, and never changes a total.
enum class Role : uint8_t {
  user,
  library,
  marker,
  // The rest is plumbing, which reports fold unless asked for all frames.
  unnamed,      ///< An address in a library without symbols.
  standard,     ///< The inside of a standard container or algorithm.
  allocator,    ///< A wrapper round malloc.
  interpreter,  ///< CPython's own C code.
  import,       ///< Python's import machinery.
  dispatcher,   ///< What a framework or a binding puts between a call and its kernel.
  startup,      ///< What runs main, a thread or a library's constructors.
};

constexpr bool is_plumbing(Role role) { return role > Role::marker; }

class SourceLines;

struct Symbol {
  capture::FrameKind kind = capture::FrameKind::native;
  Role role = Role::library;
  std::string name;      ///< As in folded stacks: "ns::f<int>", "step (/src/train.py:19)", "libz.so+0x1f0".
  std::string function;  ///< For a narrow column: "ns::f<…>", "step".
  std::string file;
  uint32_t line = 0;
  std::string module;     ///< Its path.
  std::string signature;  ///< The demangled name in full, where that is more than `name`.
  uint64_t display_hash =
      0;  ///< A hash that is the same for symbols that read alike, as a template's instances do.
  bool is_named = true;                 ///< Otherwise an address stands for the name.
  std::shared_ptr<SourceLines> source;  ///< Null unless the capture can recognise the file.

  bool starts_python() const { return role == Role::interpreter && name == "Py_InitializeFromConfig"; }
  /// It ends a stack that stands for many light ones.
  bool is_fold() const { return role == Role::marker && name == capture::kFoldedMarker; }
  /// The frames outside it are another thread's.
  bool joins_threads() const {
    return role == Role::marker && (name == capture::kBorrowedMarker || name == capture::kStartedMarker);
  }
  bool is_small_objects() const { return role == Role::marker && name.starts_with(capture::kObjectsMarker); }
  bool is_arena() const { return role == Role::marker && name.starts_with(capture::kArenaMarker); }
  /// Python made from a text: by `python -c`, or by a library such as dataclasses or torch.compile.
  bool is_generated() const;
  /// "train.py:19", else the module's file name, else empty.
  std::string place() const;
  /// "step (train.py:19)", "deflate (libz.so.1)", "libz.so.1+0x1f0".
  std::string text() const;
  /// The name without what differs between builds: template arguments, lines, offsets and directories.
  std::string stable_name() const;
  /// Its line of source. Empty unless the file is at hand and unchanged.
  std::string source_line() const;
};

/// What tells the user's code from the rest, besides the frames themselves.
struct Naming {
  std::string_view directory;              ///< Where the run was started.
  std::span<const std::string> installed;  ///< See capture::Run::installed_paths.
  std::span<const std::string> wrappers;   ///< Patterns for functions and files that only pass requests on.
};

/// `location` is null for a frame without a name.
Symbol make_symbol(const capture::Frame& frame, const capture::Location* location, const std::string& module,
                   const Naming& naming);

}  // namespace memtally::analysis
