// Python's small objects, estimated from samples. They have the heap "python" to themselves, and in the
// host's heap they take the place of the arenas in which they lie.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "collect/heap/inner_arenas.hpp"
#include "collect/heap/named_heaps.hpp"
#include "wire/python_events.hpp"

namespace memtally::collect {

class PythonObjects {
 public:
  /// A sample, and the objects that it stands for.
  struct Sample {
    Amount amount;
    Row row{};  ///< In the host's heap.
    uint64_t allocated_ms = 0;
  };

  PythonObjects(StackTable& stacks, HeapStats& host, InnerArenas& arenas, NamedHeaps& heaps,
                uint64_t sample_bytes)
      : stacks_(stacks), host_(host), arenas_(arenas), heaps_(heaps), sample_bytes_(sample_bytes) {}

  /// `row` has the sender's stack. With address 0, only the type of the previous sample is taken.
  void on(const wire::ObjectSampled& event, wire::ThreadIndex thread, Row row, uint64_t now_ns);
  /// Returns what was freed, which may be nothing.
  Sample on(const wire::ObjectFreed& event);

  /// Calls `visit(address, sample)` for each that is live.
  void for_each(auto visit) const {
    for (const auto& [address, sample] : live_) visit(address, sample);
  }

 private:
  /// A sample waits here for its type, which comes with the thread's next one.
  struct Untyped {
    uint64_t address = 0;
    Sample sample;
  };

  void count(Untyped& untyped, std::string_view type);
  void set_live(Row row, Amount amount);

  StackTable& stacks_;
  HeapStats& host_;
  InnerArenas& arenas_;
  NamedHeaps& heaps_;
  uint64_t sample_bytes_;
  HeapStats* own_ = nullptr;
  uint64_t live_bytes_ = 0;
  absl::flat_hash_map<uint64_t, Sample> live_;
  absl::flat_hash_map<wire::ThreadIndex, Untyped> untyped_;
};

}  // namespace memtally::collect
