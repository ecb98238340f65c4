// What a late start has in common with the probe's constructor.
#pragma once

#include <span>

namespace memtally::probe {

/// Tells the collector which program this is.
void announce_program(std::span<char* const> arguments);

/// Registers the handlers for fork and exit, unless that has been done.
void watch_forks_and_exit();

}  // namespace memtally::probe
