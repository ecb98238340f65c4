// Finds the slots of Python's allocator that are in use, so that small objects need no hook to be counted.
#pragma once

#include "holders/scene.hpp"

namespace memtally::holders {

/// Adds the slots of the pools in the scene's regions to its nodes, and takes those pools out of the regions.
void add_pymalloc_slots(Scene& scene);

/// The most that it can add.
size_t count_pymalloc_slots(const Scene& scene);

}  // namespace memtally::holders
