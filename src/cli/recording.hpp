// What `run` and `attach` have in common.
#pragma once

#include "cli/command.hpp"
#include "collect/launch/run.hpp"

namespace memtally::cli {

/// From --output, --force, --sample, --all-stacks and --quiet. They show progress, and make the summary.
collect::RunOptions recording_options(const Arguments& arguments);

}  // namespace memtally::cli
