// What real programs reach only after a long time, or by chance: the bounds, and races with NVML.
#include <gtest/gtest.h>

#include <algorithm>

#include "collect/gpu/gpu_usage.hpp"
#include "collect/torch/cache_log.hpp"
#include "collect/torch/role_tracker.hpp"

namespace memtally::collect {
namespace {

using capture::TensorRole;

TEST(RoleTracker, AStepOfAnyLengthHasExactRolesAndABoundedTrace) {
  RoleTracker roles;
  const auto make = [&](uint64_t id, uint64_t bytes) {
    roles.on_created({.id = id, .bytes = bytes, .pass = wire::Pass::forward}, "", "op", {});
  };
  make(1, 1000);
  roles.on(wire::TensorMarked{1, wire::Mark::parameter});
  for (int count = 0; count < 60'000; ++count) {
    make(2, 10);
    roles.on_destroyed(2);
  }
  make(3, 500);
  roles.on(wire::TensorMarked{3, wire::Mark::saved});
  roles.on_step();

  capture::Process process;
  roles.fill(process);
  const capture::TensorRoles& found = process.roles.at(0);
  EXPECT_EQ(found.peak_bytes.of(TensorRole::parameters), 1000);
  EXPECT_EQ(found.peak_bytes.of(TensorRole::temporaries), 10);
  EXPECT_EQ(found.peak_bytes.of(TensorRole::activations), 500);
  EXPECT_EQ(found.step.size(), RoleTotals::kMaxStepTensors);
  EXPECT_EQ(found.step_peak_bytes, 1500);
  EXPECT_TRUE(found.is_step_cut);
}

TEST(CacheLog, KeepsThePeakAndWhatWasThereBeforeIt) {
  using Kind = capture::CacheEvent::Action;
  CacheLog log;
  const auto churn = [&] {
    for (size_t count = 0; count < CacheLog::kMaxEvents; ++count)
      log.add({count % 2 ? Kind::free : Kind::alloc, 512, 512});
  };
  log.add({Kind::segment_alloc, 0, 8192});
  log.add({Kind::alloc, 0, 512});
  churn();
  log.add({Kind::alloc, 1024, 4096});
  log.mark_peak();
  log.add({Kind::free, 1024});
  churn();

  capture::GpuMemory gpu;
  log.fill(gpu);
  EXPECT_LE(gpu.events.size() - gpu.prior_events, CacheLog::kMaxEvents);
  EXPECT_EQ(gpu.events.at(0).bytes, 8192);
  EXPECT_EQ(gpu.events.at(1).address, 0);
  EXPECT_EQ(std::ranges::count(gpu.events, 4096, &capture::CacheEvent::bytes), 1);
}

TEST(GpuUsage, UsesOnlyASampleDuringWhichNothingChanged) {
  constexpr int32_t kPid = 7;
  GpuUsage usage;
  const auto hold = [&](uint64_t bytes, uint64_t time_ns) {
    usage.set_parts({.tensors = bytes}, time_ns);
    usage.consider_top(time_ns);
  };
  const auto rest_after = [&](uint64_t used_bytes, uint64_t time_ns) {
    usage.on_sample({"", 1000, {{kPid, used_bytes}}}, kPid, time_ns);
    capture::GpuMemory gpu;
    usage.fill(gpu);
    return std::pair(gpu.rest_bytes.value_or(0), gpu.is_rest_estimated);
  };
  hold(100, 1);
  rest_after(530, 10);  // NVML has seen the next block before its event came.
  hold(500, 11);
  EXPECT_EQ(rest_after(530, 20), std::pair(uint64_t{0}, false));
  EXPECT_EQ(rest_after(530, 30), std::pair(uint64_t{30}, false));
  hold(600, 31);
  EXPECT_EQ(rest_after(640, 40), std::pair(uint64_t{30}, true));
}

}  // namespace
}  // namespace memtally::collect
