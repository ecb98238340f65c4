// The heaps that adapters report, from their events to the capture.
#include "collect/heap/named_heaps.hpp"

#include <gtest/gtest.h>

namespace memtally::collect {
namespace {

class AdapterHeaps : public testing::Test {
 protected:
  static constexpr wire::HeapId kFirst{1}, kSecond{2};

  template <class Message>
  void send(const Message& message, uint32_t stack = 1, int32_t tid = 7) {
    wire::with_encoded(message, [&](wire::Words words) {
      heaps_.on_event({Message::kKind, words, base::StackId{stack}, tid}, 5);
    });
  }

  capture::Process filled(capture::Process process = {}) const {
    process.host.totals.peak_bytes = 1000;
    for (capture::Heap& device : process.named_heaps) device.totals.peak_bytes = 1000;
    heaps_.fill(process);
    return process;
  }

  NamedHeaps heaps_;
};

TEST_F(AdapterHeaps, EachHasItsOwnAddressesAndItsOwnPeak) {
  send(wire::HeapRegistered{kFirst, "arena"});
  send(wire::HeapRegistered{kSecond, "slab", "", "arena"});
  send(wire::HeapAllocated{kFirst, 64, 1000});
  send(wire::HeapAllocated{kSecond, 64, 10});
  send(wire::HeapAllocated{kSecond, 80, 20}, 2);
  send(wire::HeapFreed{kSecond, 64});
  send(wire::HeapFreed{kSecond, 80}, 0, 8);
  send(wire::HeapFreed{kSecond, 96});  // Inherited through a fork.
  send(wire::HeapRequestFailed{kFirst, 5000});

  const capture::Process process = filled();
  ASSERT_EQ(process.named_heaps.size(), 2);
  const capture::Heap &arena = process.named_heaps[0], &slab = process.named_heaps[1];
  EXPECT_EQ(std::tie(arena.parent, slab.parent), std::tuple("host", "arena"));
  EXPECT_EQ(arena.totals, (capture::HeapTotals{1, 1000, 1000, 1000, 0, 1}));
  EXPECT_EQ(slab.totals, (capture::HeapTotals{2, 30, 30, 0, 1, 0}));
  EXPECT_EQ(arena.failures.at(0).live_bytes, 1000);
  EXPECT_EQ(process.lost_events, 0);
}

TEST_F(AdapterHeaps, NamesAreUniqueAndADevicesHeapIsAParent) {
  uint64_t id = 0;
  for (const auto& [name, device] : {std::pair("host", ""), {"kv", ""}, {"kv", ""}, {"kv", "cuda:1"}}) {
    send(wire::HeapRegistered{wire::HeapId{++id}, name, device});
    send(wire::HeapAllocated{wire::HeapId{id}, 64, 1});
  }
  capture::Process process{.devices = {{"GPU (cuda:1)", "cuda"}}};
  process.named_heaps = {heap_for_last_device(process.devices)};
  std::string names;
  for (const capture::Heap& heap : filled(process).named_heaps)
    names += heap.name + " < " + heap.parent + "; ";
  EXPECT_EQ(names, "cuda:1 < ; host #2 < host; kv < host; kv #2 < host; kv@cuda:1 < cuda:1; ");
}

TEST_F(AdapterHeaps, WhatCannotBeCountedIsALoss) {
  send(wire::HeapAllocated{kFirst, 64, 10});
  send(wire::HeapRegistered{kFirst, "arena"});
  send(wire::HeapAllocated{kFirst, 64, UINT64_MAX});
  send(wire::HeapAllocated{kFirst, 64, 10});
  send(wire::HeapAllocated{kFirst, 64, 30});
  const capture::Process process = filled();
  EXPECT_EQ(process.lost_events, 3);
  EXPECT_EQ(process.named_heaps.at(0).totals.peak_bytes, 30);
}

TEST_F(AdapterHeaps, OneThatComesLateWasEmptyUntilThen) {
  for (uint64_t step = 1; step <= 5; ++step) heaps_.advance_step(step);
  send(wire::HeapRegistered{kFirst, "arena"});
  send(wire::HeapAllocated{kFirst, 64, 10});
  heaps_.advance_step(6);
  EXPECT_EQ(filled().named_heaps.at(0).step_history.total_bytes, (std::vector<uint64_t>{0, 0, 0, 0, 0, 10}));
}

}  // namespace
}  // namespace memtally::collect
