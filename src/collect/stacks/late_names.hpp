// Names the native frames of a finished capture, from debug files that were not at hand during its run.
#pragma once

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "capture/model/stack_model.hpp"

namespace memtally::collect {

/// What became of one module that has native frames.
struct ModuleNaming {
  capture::Module module;
  size_t frames = 0;
  size_t renamed = 0;      ///< Those that gained a name or a line.
  size_t unnamed = 0;      ///< Those that still have no name.
  std::string debug_file;  ///< Empty if none was found, or none was needed.
  bool has_match = false;  ///< A file in the places has its build id, even if only a stripped one.
};

struct LateNames {
  std::vector<ModuleNaming> modules;
  /// The files in the places whose build id is that of no module, as path and build id.
  std::vector<std::pair<std::string, std::string>> other_builds;
  std::vector<std::string> problems;
  bool has_asked_servers = false;
};

/// Looks in `places`, which are folders or files, then asks debuginfod if that is set up, and then looks
/// where a recording would. The capture is replaced only if a frame gains something. Throws
/// std::runtime_error.
LateNames name_frames_late(const std::string& capture_path, const std::vector<std::string>& places);

}  // namespace memtally::collect
