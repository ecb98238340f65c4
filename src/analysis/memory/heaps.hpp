// Finding a process's heaps. capture/model/heap_model.hpp says what one is.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "capture/model/model.hpp"

namespace memtally::analysis {

using capture::Heap;
using capture::Process;

/// The host's first.
std::vector<const Heap*> heaps_of(const Process& process);

/// Without those whose blocks their parents show already. Growth in two of these is two facts, not one.
std::vector<const Heap*> distinct_heaps(const Process& process);

/// Null if the process has none of that name.
const Heap* find_heap(const Process& process, std::string_view name);

/// `device` is one of the process's.
inline const Heap& heap_of(const Process& process, const capture::Device& device) {
  return process.named_heaps[&device - process.devices.data()];
}

/// Rather than a pool on one.
inline bool is_whole_device(const Heap& heap) {
  return !heap.device.empty() && heap.name.find('@') == std::string::npos;
}

/// For a sentence: nothing for the host's, " on NAME" for a device's, else " in the heap NAME".
std::string where_text(const Heap& heap);

}  // namespace memtally::analysis
