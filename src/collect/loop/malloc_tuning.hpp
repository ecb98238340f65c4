// Sets up the heap of memtally itself while it records.
// For a program with a million stacks, the collector's tables take hundreds of megabytes. In huge pages they
// need far fewer faults, and they leave the machine's free small pages to the program. That matters under a
// hypervisor that takes free memory back, where those are the only pages that are cheap to touch.
#pragma once

#include <cstdint>

namespace memtally::collect {

class MallocTuning {
 public:
  /// Call before any other thread starts.
  static void prepare();

  MallocTuning();

  /// Call often. Once the heap is large, it asks for huge pages for whatever has been added.
  void review();

 private:
  uintptr_t advised_end_;
  bool is_large_ = false;
};

}  // namespace memtally::collect
