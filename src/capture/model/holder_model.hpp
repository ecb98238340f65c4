// What keeps a process's memory alive, as one look at it found. Of the program's own texts it has the names
// of variables, attributes, functions, files and types, and nothing else.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "capture/model/stack_model.hpp"

namespace memtally::capture {

enum class HolderKind : uint8_t {
  held,      ///< A variable leads to it.
  lost,      ///< Nothing points to it.
  cycle,     ///< Only its own parts point to it.
  refcount,  ///< A Python object with more references than anything in the process accounts for.
};
constexpr std::array<std::string_view, 4> kHolderKindNames = {"held", "lost", "cycle", "refcount"};

// The types of steps that are neither a Python class nor a C++ one.
constexpr std::string_view kBlockStep = "block";
constexpr std::string_view kBufferStep = "buffer";
constexpr std::string_view kMappingStep = "mapping";
constexpr std::string_view kAutogradStep = "autograd graph";

/// A root, or one step on the paths from it. Objects that are reached by the same names and types share a
/// step:
///
///     scope "a local of main() in train.py"  name "log"
///       └─                                                type "list"     objects 1
///           └─                                            type "Record"   objects 40
///               └─                           name "data"  type "ndarray"  objects 40
struct Holder {
  std::optional<uint32_t> parent;  ///< An earlier position in the list. A root has none.
  HolderKind kind{};
  std::string scope;  ///< Where a root's variable is. Empty in the one root that sums all small ones.
  std::string name;
  std::string type;
  bool is_users = false;
  bool is_possible = false;  ///< The path has a word that may only look like a pointer.
  uint64_t objects = 0;
  // What is at this step, and at the later ones that were too small to keep.
  uint64_t bytes = 0;
  uint64_t blocks = 0;
  std::optional<uint32_t> also_reached_from;  ///< Another root that leads to most of this one's bytes.
};

struct HolderSite {
  uint32_t holder = 0;
  StackId stack{};
  uint64_t bytes = 0;
};

struct Look {
  uint64_t time_ns = 0;
  uint64_t live_bytes = 0;
  bool is_requested = false;
  uint64_t pause_ns = 0;
  uint64_t analysis_ns = 0;     ///< Processor time, after the pause.
  uint64_t analysis_bytes = 0;  ///< The memory that the analysis took.
  /// Why some pointers may have been missed. Then all holders are `held`, and the rest is `unreached_bytes`.
  std::string partial_reason;
  uint64_t unreached_bytes = 0;
  std::vector<Holder> holders;
  std::vector<HolderSite> sites;
};

struct Looks {
  /// The one at which most was live, and then the latest that was asked for, if that is another.
  std::vector<Look> kept;
  uint64_t pauses = 0;
  uint64_t pause_ns = 0;  ///< In all.
  uint64_t failed_requests = 0;
  bool is_under_way = false;
  std::string failure;  ///< Why a look came to nothing that no later one has made up for. Empty if none did.
};

}  // namespace memtally::capture
