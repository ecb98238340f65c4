// Gives frames of a capture other names, after its run.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "capture/model/stack_model.hpp"

namespace memtally::capture {

struct Renaming {
  uint64_t start_unix_ns = 0;  ///< Says which run is meant, as another may have replaced the file.
  std::vector<std::pair<FrameId, Frame>> frames;
  std::vector<std::string> warnings;  ///< They replace the run's.
};

/// Changes a copy, which then takes the capture's place in one step. So a reader sees the old names or the
/// new ones, and a failure leaves the old. The file keeps its format, mode and owner. Throws Error.
void rename_frames(const std::filesystem::path& path, const Renaming& renaming);

}  // namespace memtally::capture
