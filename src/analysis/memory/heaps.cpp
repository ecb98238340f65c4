#include "analysis/memory/heaps.hpp"

namespace memtally::analysis {

std::vector<const Heap*> heaps_of(const Process& process) {
  std::vector<const Heap*> all{&process.host};
  for (const Heap& heap : process.named_heaps) all.push_back(&heap);
  return all;
}

std::vector<const Heap*> distinct_heaps(const Process& process) {
  std::vector<const Heap*> all = heaps_of(process);
  std::erase_if(all, [](const Heap* heap) { return heap->is_subset; });
  return all;
}

const Heap* find_heap(const Process& process, std::string_view name) {
  for (const Heap* heap : heaps_of(process)) {
    if (heap->name == name) return heap;
  }
  return nullptr;
}

std::string where_text(const Heap& heap) {
  if (heap.is_host()) return "";
  return is_whole_device(heap) ? " on " + heap.device : " in the heap " + heap.name;
}

}  // namespace memtally::analysis
