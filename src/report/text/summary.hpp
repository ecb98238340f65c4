// The few lines that `memtally run` prints when it ends.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "capture/model/model.hpp"

namespace memtally::report {

/// Whole lines, each starting with "memtally: ". It needs no stacks, so the host heap's `stacks` may be
/// empty. `path` is the capture's, for the command that shows more; if it is empty that line is left out.
std::string summary(const capture::Run& run, std::span<const capture::Process> processes,
                    std::string_view path);

}  // namespace memtally::report
