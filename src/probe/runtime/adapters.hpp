// What the probe asks of the framework adapters.
#pragma once

#include <link.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace memtally::probe {

/// Called once per executable, from the probe's constructor, if it is being recorded. May use the loader.
void start_adapters();

/// Called when a module first appears in a recorded stack, and again in a forked child. This is the hook
/// path.
void notice_module(const link_map& module);

constexpr size_t kMaxScriptFrames = 512;

/// A frame of an interpreted language.
struct ScriptFrame {
  uint64_t key;        ///< The same only for the same function, file and position, even after code is freed.
  uintptr_t anchor;    ///< An address inside the native frame that is interpreting it.
  const void* handle;  ///< For describe_script_frame; valid during the current hook.
};

struct ScriptLocation {
  std::string_view function;
  std::string_view file;
  uint32_t line = 0;
};

/// The next two are called only if this is set.
extern bool has_script_frames [[gnu::visibility("hidden")]];

struct ScriptSummary {
  uint64_t hash = 0;    ///< Differs whenever the keys of the innermost kMaxScriptFrames do.
  uintptr_t place = 0;  ///< The innermost C frame, for the releases whose frames do not lead to it.
  bool operator==(const ScriptSummary&) const = default;
};

/// Of the calling thread's frames. Called for every recorded stack.
ScriptSummary summarise_script_frames();

/// Fills `frames` with the calling thread's, innermost first, and returns how many. Called for a new stack.
size_t read_script_frames(std::span<ScriptFrame> frames);

/// Called on the hook path for a key that the collector does not know. The texts may point into `scratch`.
ScriptLocation describe_script_frame(const ScriptFrame& frame, std::span<char> scratch);

}  // namespace memtally::probe
