// Finds what keeps each piece of a process's memory alive.
#pragma once

#include "capture/model/holder_model.hpp"
#include "holders/scene.hpp"

namespace memtally::holders {

/// Fills the holders, their sites and `unreached_bytes`. The scene's nodes must be finished.
void find_holders(const Scene& scene, capture::Look& look);

}  // namespace memtally::holders
