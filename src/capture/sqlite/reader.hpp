// Reads a capture as of its last commit: finished, still being written, or left by a collector that died.
// Reading never changes it, and needs no right to write beside it.
#pragma once

#include <filesystem>
#include <functional>

#include "capture/model/model.hpp"
#include "capture/sqlite/error.hpp"

namespace memtally::capture {

struct ReadOptions {
  /// Spans, large blocks, a step's tensors and a cache's events: many rows, which most questions do not need.
  bool trace = true;
};

/// Reads every format up to today's. What an older one lacks is left as "not recorded": see layout.hpp.
///
/// Every id in the result is in range, every enumeration has one of its values, and a node's or a process's
/// parent comes before it. Throws Error for a file that is missing, truncated, damaged, newer or no capture.
Capture read(const std::filesystem::path& path, const ReadOptions& options = {});

/// Whether the file bears a capture's mark.
bool is_capture(const std::filesystem::path& path);

/// Calls `visit` with every stack id that a process holds.
void for_each_stack(Process& process, const std::function<void(StackId&)>& visit);

}  // namespace memtally::capture
