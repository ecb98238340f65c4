// How the rest of the probe calls the adapters. To write one, see adapter.hpp.
#pragma once

#include <link.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace memtally::probe {

/// Called once per executable, from the probe's constructor, if it is being recorded, or else at each late
/// start. May use the loader.
void start_adapters();

/// See Adapter::turn.
void turn_adapters(bool is_on);

/// Called when a module first appears in a recorded stack, and again in a forked child. This is the hook
/// path.
void notice_module(const link_map& module);

/// Called before the image ends, but not in the child of a vfork.
void flush_adapters();

constexpr size_t kMaxPythonFrames = 512;

struct PythonFrame {
  uint64_t key;        ///< The same only for the same function, file and position, even after code is freed.
  uintptr_t anchor;    ///< An address inside the native frame that is interpreting it.
  const void* handle;  ///< For locate_python_frame; valid during the current hook.
};

struct PythonLocation {
  std::string_view function;
  std::string_view file;
  uint32_t line = 0;
};

/// The functions below are called only if this is set.
extern bool has_python_frames [[gnu::visibility("hidden")]];

/// Set once a thread without Python frames has allocated in a process that has an interpreter.
extern constinit std::atomic<bool> has_native_threads [[gnu::visibility("hidden")]];

/// Called as a large block is allocated or freed. Tells the collector if Python's cycle collector has begun
/// or ended.
void notice_cycle_collector();

struct PythonSummary {
  uint64_t hash = 0;      ///< Differs whenever the keys of the innermost kMaxPythonFrames do.
  uintptr_t c_frame = 0;  ///< The innermost C frame, in releases whose frames do not lead to it.
  bool operator==(const PythonSummary&) const = default;
};

/// Summarises the calling thread's Python frames. Called for every recorded stack.
PythonSummary summarise_python_frames();

/// Where a thread is in Python.
struct PythonPosition {
  const void* thread_state = nullptr;
  const void* c_frame = nullptr;
  const void* frame = nullptr;  ///< The innermost. Null if the thread runs no Python.
};
PythonPosition python_position();

/// Whether that is the calling thread's position now. Its frame, if it has one, must not have returned.
bool is_at(const PythonPosition& position);

/// Fills `frames` with the calling thread's, innermost first, and returns how many. Called for a new stack.
size_t read_python_frames(std::span<PythonFrame> frames);

/// One run of a module's body.
struct PythonImport {
  const void* frame = nullptr;
  uint64_t key = 0;
};

/// The library module whose import the calling thread is in, if that is among its innermost frames and has
/// called none of the user's code. Otherwise `frame` is null.
PythonImport find_python_import(std::span<char> scratch);

/// Whether that frame is still among the calling thread's innermost.
bool is_in_python_import(PythonImport import);

/// Called on the hook path for a key that the collector does not know. The texts may point into `scratch`.
PythonLocation locate_python_frame(const PythonFrame& frame, std::span<char> scratch);

}  // namespace memtally::probe
