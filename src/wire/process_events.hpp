// What the probe says about the process itself: its code, stacks, threads, mappings and children.
#pragma once

#include "wire/message.hpp"
#include "wire/notice.hpp"
#include "wire/stack_folding.hpp"

namespace memtally::wire {

/// One word of the command line.
struct Argument {
  static constexpr Kind kKind = kind_in(Family::process, 1);
  std::string_view text;
  void fields(auto& visit) { visit(text); }
};

/// Sent once by each executable. A forked child has its parent's.
struct ProgramStarted {
  static constexpr Kind kKind = kind_in(Family::process, 2);
  std::string_view executable;
  std::string_view allocator;  ///< The path of the library whose malloc is next in line.
  void fields(auto& visit) { visit(executable, allocator); }
};

struct ModuleLoaded {
  static constexpr Kind kKind = kind_in(Family::process, 3);
  uint64_t begin = 0;
  uint64_t end = 0;
  uint64_t bias = 0;  ///< What the loader added to the addresses in its file.
  bool is_probe = false;
  std::string_view path;
  std::string_view build_id;  ///< Raw bytes.
  void fields(auto& visit) { visit(begin, end, bias, is_probe, path, build_id); }
};

struct ModuleUnloaded {
  static constexpr Kind kKind = kind_in(Family::process, 4);
  uint64_t begin = 0;
  void fields(auto& visit) { visit(begin); }
};

/// Says what the message's stack hash stands for, as a change to the last stack that this thread interned.
/// The collector reads both lists as Words. The probe writes them as ComputedWords, to save copying them.
template <class Addresses, class Pairs>
struct BasicStackInterned {
  static constexpr Kind kKind = kind_in(Family::process, 5);
  bool is_truncated = false;
  bool backs_device = false;
  uint64_t kept = 0;    ///< How many outer native frames stay.
  Addresses addresses;  ///< The return addresses that follow them, outermost first.
  /// Pairs, outermost first: a Python frame's key, and how many native frames lie outside it.
  Pairs python;
  uint64_t python_kept = 0;  ///< How many outer Python frames stay, before those.
  StackWeight weight = StackWeight::heavy;
  void fields(auto& visit) {
    visit(is_truncated, backs_device, kept, addresses, python, python_kept, weight);
  }
};
using StackInterned = BasicStackInterned<Words, Words>;

struct PythonFrameInterned {
  static constexpr Kind kKind = kind_in(Family::process, 6);
  uint64_t key = 0;
  uint32_t line = 0;
  std::string_view function;
  std::string_view file;
  void fields(auto& visit) { visit(key, line, function, file); }
};

/// The sender has taken over its thread index.
struct ThreadStarted {
  static constexpr Kind kKind = kind_in(Family::process, 7);
  int32_t tid = 0;
  uint64_t top = 0;  ///< As in ThreadStack. 0 for the first thread.
  void fields(auto& visit) { visit(tid, top); }
};

/// An address at the top of a thread's stack.
struct ThreadStack {
  static constexpr Kind kKind = kind_in(Family::process, 8);
  uint64_t top = 0;
  uint64_t token = 0;  ///< That of its ThreadCreated.
  void fields(auto& visit) { visit(top, token); }
};

/// Sent with a stack. The sender then waits, so that the collector can see which limit it has met.
struct RequestFailed {
  static constexpr Kind kKind = kind_in(Family::process, 9);
  uint64_t bytes = 0;
  void fields(auto& visit) { visit(bytes); }
};

/// `allocator` is what the process's malloc maps. `inner_arena` is what an allocator inside one of its
/// libraries maps, which only the collector can tell.
enum class MappingKind : uint8_t { anonymous, shared_anonymous, file, allocator, profiler, inner_arena };

/// Sent after the real call; the program's own mappings come with a stack. It replaces whatever was there.
struct Mapped {
  static constexpr Kind kKind = kind_in(Family::process, 10);
  uint64_t address = 0;
  uint64_t bytes = 0;
  MappingKind kind{};
  bool is_accessible = true;
  uint64_t segment = 0;  ///< If it maps a segment of shared memory, that of the SegmentOpened just before.
  void fields(auto& visit) { visit(address, bytes, kind, is_accessible, segment); }
};

/// Sent before the real call.
struct Unmapped {
  static constexpr Kind kKind = kind_in(Family::process, 11);
  uint64_t address = 0;
  uint64_t bytes = 0;
  void fields(auto& visit) { visit(address, bytes); }
};

/// Sent after the real call, with a stack.
struct Protected {
  static constexpr Kind kKind = kind_in(Family::process, 12);
  uint64_t address = 0;
  uint64_t bytes = 0;
  bool is_accessible = true;
  void fields(auto& visit) { visit(address, bytes, is_accessible); }
};

/// Sent before the real call. A RemapEnd follows on the same thread.
struct RemapBegin {
  static constexpr Kind kKind = kind_in(Family::process, 13);
  uint64_t address = 0;
  uint64_t bytes = 0;
  bool keeps_old = false;
  void fields(auto& visit) { visit(address, bytes, keeps_old); }
};

/// Sent with a stack.
struct RemapEnd {
  static constexpr Kind kKind = kind_in(Family::process, 14);
  bool succeeded = false;
  uint64_t address = 0;
  uint64_t bytes = 0;
  void fields(auto& visit) { visit(succeeded, address, bytes); }
};

/// RSS may be about to fall. The sender waits until the collector has considered a snapshot.
struct AboutToShrink {
  static constexpr Kind kKind = kind_in(Family::process, 15);
  bool is_last_chance = false;  ///< Exit or exec follows.
  void fields(auto& visit) { visit(is_last_chance); }
};

struct Exiting {
  static constexpr Kind kKind = kind_in(Family::process, 16);
  int32_t status = 0;
  void fields(auto& visit) { visit(status); }
};

/// Process `pid` is starting another program: this one by exec, or a child by vfork or posix_spawn.
struct ExecBegun {
  static constexpr Kind kKind = kind_in(Family::process, 17);
  int32_t pid = 0;
  std::string_view path;
  void fields(auto& visit) { visit(pid, path); }
};

struct ExecFailed {
  static constexpr Kind kKind = kind_in(Family::process, 18);
  int32_t pid = 0;
  void fields(auto& visit) { visit(pid); }
};

struct ChildReaped {
  static constexpr Kind kKind = kind_in(Family::process, 19);
  int32_t pid = 0;
  int32_t wait_status = 0;
  void fields(auto& visit) { visit(pid, wait_status); }
};

// Number 20 is HeapGap.

/// Sent with a stack, before the thread starts.
struct ThreadCreated {
  static constexpr Kind kKind = kind_in(Family::process, 21);
  uint64_t token = 0;  ///< Unique until the thread has sent its ThreadStack.
  void fields(auto& visit) { visit(token); }
};

/// Sent with the stack that started process `pid`: by that process after a fork, or else by its parent.
struct ProcessCreated {
  static constexpr Kind kKind = kind_in(Family::process, 22);
  static constexpr uint64_t bytes = 0;  ///< What it adds to its stack's weight.
  int32_t pid = 0;
  void fields(auto& visit) { visit(pid); }
};

/// Sent with a stack. The process has made or mapped shared memory that can outlive its mappings.
struct SegmentOpened {
  static constexpr Kind kKind = kind_in(Family::process, 23);
  uint64_t inode = 0;                     ///< 0 for a System V segment.
  int32_t descriptor = -1;                ///< Or the id of a System V segment.
  std::string_view path;                  ///< As /proc gives it.
  uint64_t changed_unix_ns = UINT64_MAX;  ///< If that is before the run, the job did not make it.
  void fields(auto& visit) { visit(inode, descriptor, path, changed_unix_ns); }
};

}  // namespace memtally::wire
