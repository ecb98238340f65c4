// Sets up the heap of memtally itself while it records.
//
// A program with a million stacks takes hundreds of megabytes of books. In huge pages those need far fewer
// faults, and they leave the machine's loose small pages to the program. Under a hypervisor that takes free
// memory back, those are the only ones that are cheap to touch.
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
