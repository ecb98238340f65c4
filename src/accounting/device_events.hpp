// How an event moves a device's counters: the rules that the library and the collector share. Not
// thread-safe.
#pragma once

#include <string_view>

#include "memtally/device_statistics.hpp"

namespace memtally::accounting {

/// The rule that `event` breaks, or nothing.
std::string_view broken_rule(const DeviceEvent& event);

/// Adds an event that breaks no rule. With a `count` of 0 it adds the time of one that was counted earlier.
void record_event(DeviceFigures& figures, const DeviceEvent& event, uint64_t count = 1);

void record_phase(DeviceFigures& figures, std::string_view operation, std::string_view phase,
                  DeviceFigures::Timer amount);

}  // namespace memtally::accounting
