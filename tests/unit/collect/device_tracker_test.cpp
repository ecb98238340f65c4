#include "collect/device/device_tracker.hpp"

#include <gtest/gtest.h>

#include <cstdlib>
#include <map>
#include <memory>
#include <random>
#include <set>

#include "collect/annotations/operation_tracker.hpp"
#include "wire/sent_names.hpp"

namespace memtally::collect {
namespace {

using Kind = DeviceEvent::Kind;
using wire::DeviceApi;
using wire::DeviceWork;
using Counters = std::map<std::string, uint64_t>;

Counters counters_of(const capture::Device& device) {
  return {device.counters.begin(), device.counters.end()};
}

class DeviceTrackerTest : public testing::Test {
 protected:
  base::StackId at(std::string_view site) { return stacks.with_marker(base::StackId::empty, site); }

  template <class Message>
  void send(const Message& message, std::string_view site = "main") {
    wire::with_encoded(message, [&](wire::Words words) {
      const Event event{Message::kKind, words, at(site), 7};
      wire::family_of(event.kind) == wire::Family::device ? tracker.on_event(event)
                                                          : operations.on_event(event);
    });
  }
  void allocate(uint64_t id, uint64_t bytes, std::string_view site = "main", uint64_t now = 0) {
    send(wire::DeviceAllocated{.device = 1, .id = id, .bytes = bytes, .begin_ns = now, .end_ns = now + 10},
         site);
  }
  void release(uint64_t id, uint64_t now = 1000) {
    send(wire::DeviceFreed{.id = id, .begin_ns = now, .end_ns = now});
  }
  void report(std::string_view api, Kind kind, uint64_t bytes, uint64_t block = 0,
              std::string_view site = "main") {
    send(
        wire::RuntimeDeviceEvent{
            .device = "gpu", .api = api, .kind = static_cast<uint8_t>(kind), .bytes = bytes, .block = block},
        site);
  }

  capture::Process filled(capture::Process process = {.ending = capture::Ending::exited}) const {
    tracker.fill(process);
    return process;
  }
  capture::HeapTotals row(std::string_view site) {
    const capture::Process process = filled();
    for (const auto& [stack, totals] : process.named_heaps.at(0).stacks)
      if (stack == at(site)) return totals;
    return {};
  }

  StackTable stacks;
  OperationTracker operations{stacks, {}};
  NamedHeaps heaps;
  DeviceTracker tracker{stacks, operations, heaps, {}};
};

TEST_F(DeviceTrackerTest, EachStackHasItsShareOfThePeakAsARecountGivesIt) {
  std::mt19937 random(1);
  std::map<uint64_t, std::pair<std::string, uint64_t>> live;
  Counters now, at_peak;
  uint64_t total = 0, peak = 0;
  for (int i = 0; i < 2000; ++i) {
    const uint64_t id = random() % 40;
    if (const auto block = live.extract(id)) {
      release(id);
      now[block.mapped().first] -= block.mapped().second;
      total -= block.mapped().second;
      continue;
    }
    const auto& [site, bytes] = live[id] = {std::to_string(random() % 8), random() % 1000};
    allocate(id, bytes, site);
    now[site] += bytes;
    if ((total += bytes) > peak) std::tie(peak, at_peak) = std::pair(total, now);
  }
  EXPECT_EQ(tracker.live_bytes(), total);
  EXPECT_EQ(counters_of(filled().devices.at(0))["peak_bytes"], peak);
  for (const auto& [site, bytes] : now) {
    EXPECT_EQ(row(site).leaked_bytes, bytes);
    EXPECT_EQ(row(site).peak_bytes, at_peak[site]);
  }
}

TEST_F(DeviceTrackerTest, AFreeThatWasOvertakenDoesNotEndTheNextBlock) {
  allocate(1, 100, "first", 0);
  allocate(1, 30, "second", 200);
  release(1, 150);
  EXPECT_EQ(tracker.live_bytes(), 30U);
  EXPECT_EQ(counters_of(filled().devices.at(0))["peak_bytes"], 100U);
}

TEST_F(DeviceTrackerTest, CommandsBelongToTheOperationThatEnqueuedThem) {
  send(wire::OperationBegin{.name = "forward"});
  send(wire::DeviceEnqueued{
      .id = 1, .work = DeviceWork::kernel, .begin_ns = 100, .end_ns = 110, .kernel = "_Z3addPf"});
  send(
      wire::DeviceEnqueued{.id = 2, .work = DeviceWork::upload, .bytes = 64, .begin_ns = 120, .end_ns = 130});
  send(wire::DeviceEnqueued{.id = 3, .work = DeviceWork::download, .bytes = 8});
  send(wire::OperationEnd{});
  send(wire::DeviceCompleted{1, 9000, 9010, 9050});
  send(wire::DeviceCompleted{2, 9015, 9050, 9057});

  const capture::Process process = filled();
  const capture::Device& device = process.devices.at(0);
  ASSERT_EQ(device.kernels.size(), 1U);
  EXPECT_EQ(device.kernels[0].name, "add(float*)");
  ASSERT_EQ(device.operations.size(), 1U);
  const capture::DeviceOperation& forward = device.operations[0];
  EXPECT_EQ(std::tie(forward.name, forward.launches, forward.kernel_time_ns), std::tuple("forward", 1U, 40U));
  EXPECT_EQ(std::tie(forward.transfers, forward.transferred_bytes, forward.transfer_time_ns),
            std::tuple(2U, 72U, 7U));
  EXPECT_EQ(counters_of(device)["untimed_count"], 1U);
  EXPECT_FALSE(counters_of(device).contains("evict_count")) << "a driver cannot show it";

  ASSERT_EQ(process.trace.spans.size(), 2U);
  EXPECT_EQ(process.trace.spans[0].begin_ns, 120U);
  EXPECT_EQ(process.trace.spans[1].begin_ns, 160U);
}

TEST_F(DeviceTrackerTest, OnlyTheLongestSpansAreKept) {
  for (uint64_t i = 1; i <= 10'050; ++i)
    send(wire::DeviceActivity{.begin_ns = 1, .end_ns = 1 + i, .kernel = "k"});
  const capture::Process process = filled();
  EXPECT_EQ(process.trace.spans.size(), 10'000U);
  EXPECT_EQ(process.trace.dropped_spans, 50U);
  for (const capture::Span& span : process.trace.spans) ASSERT_GT(span.duration_ns, 50U);
  EXPECT_EQ(process.devices.at(0).kernels.at(0).launches, 10'050U);
}

TEST_F(DeviceTrackerTest, ARuntimesFreesFindTheirStacks) {
  report("sim", Kind::allocation, 100, 1, "a");
  report("sim", Kind::allocation, 100, 2, "b");
  report("sim", Kind::allocation, 50, 0, "c");
  report("sim", Kind::free, 100, 1);
  report("sim", Kind::free, 20);
  report("sim", Kind::free, 100, 99);
  EXPECT_EQ(row("a").leaked_bytes, 0U);
  EXPECT_EQ(row("a").peak_bytes, 100U);
  EXPECT_EQ(row("b").leaked_bytes, 100U);
  EXPECT_EQ(row("c").leaked_bytes, 30U);
  EXPECT_EQ(tracker.live_bytes(), 130U);
}

TEST_F(DeviceTrackerTest, ARuntimeOnARecordedApiIsCountedOnce) {
  allocate(1, 4096);
  report("OpenCL", Kind::allocation, 100);
  report("OpenCL", Kind::reuse, 100);
  report("OpenCL", Kind::failed_allocation, 1 << 30);
  const capture::Process process = filled();
  ASSERT_EQ(process.devices.size(), 1U);
  Counters counters = counters_of(process.devices[0]);
  EXPECT_EQ(counters["alloc_bytes"], 4096U);
  EXPECT_EQ(counters["alloc_reuse_count"], 1U);
  EXPECT_EQ(counters["alloc_count"], counters["alloc_success_count"] + counters["alloc_failed_count"]);
  EXPECT_EQ(tracker.live_bytes(), 4096U);
}

TEST_F(DeviceTrackerTest, ARuntimeIsRecognisedByTimingTheDriversCall) {
  const auto allocation = static_cast<uint8_t>(Kind::allocation);
  allocate(1, 4096, "main", 100);
  send(wire::RuntimeDeviceEvent{"other", "mine", allocation, 120, 3, 4096});
  EXPECT_EQ(filled().devices.size(), 2U) << "it was too quick to have made that call";
  allocate(2, 512, "main", 200);
  send(wire::RuntimeDeviceEvent{"gpu", "mine", allocation, 220, 15, 512});
  EXPECT_EQ(filled().devices.size(), 2U);
  EXPECT_EQ(tracker.live_bytes(), 2 * 4096U + 512U);
}

TEST_F(DeviceTrackerTest, ALoadedApiThatNeverStartedIsAGap) {
  tracker.notice_library("/usr/lib/libOpenCLHelper.so");
  EXPECT_TRUE(filled().device_gaps.empty());
  tracker.notice_library("/site-packages/pyopencl.libs/libOpenCL-0a1b2c3d.so.1.0.0");
  tracker.notice_library("/usr/lib/libcuda.so.580.65");
  EXPECT_EQ(filled().device_gaps.size(), 2U);
  EXPECT_TRUE(filled({.forked = true}).device_gaps.empty());
  send(wire::DeviceApiState{DeviceApi::opencl, wire::DeviceApiState::State::started});
  ASSERT_EQ(filled().device_gaps.size(), 1U);
  EXPECT_EQ(filled().device_gaps[0].api, "cuda");
}

TEST_F(DeviceTrackerTest, TheLibcudaThatNvidiasOpenClLoadsIsNoGap) {
  tracker.notice_library("/usr/lib/libcuda.so.580.65");
  tracker.notice_library("/usr/lib/libnvidia-opencl.so.580.65");
  EXPECT_TRUE(filled().device_gaps.empty());
  tracker.notice_library("/usr/lib/libcudart.so.13");
  EXPECT_EQ(filled().device_gaps.size(), 1U);
}

TEST_F(DeviceTrackerTest, ARuntimeThatEvictsAndTriesAgainHasRecovered) {
  report("sim", Kind::failed_allocation, 100, 0, "first try");
  EXPECT_FALSE(filled().named_heaps.at(0).failures.at(0).is_recovered);
  report("sim", Kind::allocation, 100, 1, "second try");
  EXPECT_TRUE(filled().named_heaps.at(0).failures.at(0).is_recovered);
}

TEST_F(DeviceTrackerTest, AKernelsNameTravelsOnce) {
  const auto names = std::make_unique<wire::SentNames>();
  std::string sent;
  for (const char* name : {"convolution_forward", "add", "convolution_forward", "add", "add"}) {
    names->send_once(name, [&](uint64_t id, std::string_view text) {
      sent += text;
      send(wire::DeviceActivity{.kernel = text, .kernel_id = id});
    });
  }
  EXPECT_EQ(sent, "convolution_forwardadd");
  const capture::Process process = filled();
  Counters launches;
  for (const capture::Kernel& kernel : process.devices.at(0).kernels) launches[kernel.name] = kernel.launches;
  EXPECT_EQ(launches, (Counters{{"add", 3}, {"convolution_forward", 2}}));
}

TEST(BusyTime, EqualsARecountInAnyOrder) {
  std::mt19937 random(1);
  BusyTime busy;
  std::set<uint64_t> instants;
  for (int i = 0; i < 500; ++i) {
    const uint64_t begin = random() % 5000, end = begin + random() % 30;
    busy.add(begin, end);
    for (uint64_t instant = begin; instant < end; ++instant) instants.insert(instant);
    ASSERT_EQ(busy.total_ns(), instants.size());
  }
}

TEST(BusyTime, NeverCountsTwiceWhatItHasForgotten) {
  BusyTime busy;
  for (uint64_t i = 0; i < 100'000; ++i) busy.add(2 * i, 2 * i + 1);
  busy.add(0, 1);
  EXPECT_EQ(busy.total_ns(), 100'000U);
}

TEST(GraphNodes, ANodeThatIsInUseOutlivesAnyNumberOfOthers) {
  GraphNodes nodes;
  nodes.add(1, {.tid = 7});
  for (uint64_t node = 2; node < 900'000; ++node) {
    nodes.add(node, {});
    if (node % 100'000 == 0) nodes.maker_of(1);
  }
  EXPECT_EQ(nodes.maker_of(1).value_or(DeviceClient()).tid, 7);
  EXPECT_FALSE(nodes.maker_of(2));
}

TEST_F(DeviceTrackerTest, AnyWordsKeepTheTrackerConsistent) {
  std::mt19937_64 random(1);
  for (int i = 0; i < 30'000; ++i) {
    std::vector<uint64_t> words(random() % 14);
    for (uint64_t& word : words)
      word = random() % 20 ? random() % 3 : random() % 8 ? random() % 20 : random() >> 24;
    tracker.on_event(
        {wire::kind_in(wire::Family::device, random() % 15), words, at(std::to_string(i % 5)), i % 3});
  }
  const capture::Process process = filled();
  EXPECT_GT(process.lost_events, 0U);
  ASSERT_EQ(process.named_heaps.size(), process.devices.size());
  for (size_t i = 0; i < process.devices.size(); ++i) {
    capture::HeapTotals sum;
    for (const capture::StackTotals& stack : process.named_heaps[i].stacks) sum += stack.totals;
    EXPECT_EQ(sum.leaked_bytes, counters_of(process.devices[i])["leaked_bytes"]);
    EXPECT_EQ(sum.peak_bytes, counters_of(process.devices[i])["peak_bytes"]);
  }
  for (const capture::Span& span : process.trace.spans) ASSERT_LT(span.device, process.devices.size());
}

TEST(DeviceEnvironment, AddsToLayersAndLeavesAnotherToolsInjection) {
  setenv("OPENCL_LAYERS", "/other.so", 1);
  setenv("CUDA_INJECTION64_PATH", "/nsight.so", 1);
  setenv("NVTX_INJECTION64_PATH", "", 1);
  using Variables = std::vector<std::pair<std::string, std::string>>;
  std::vector<std::string> warnings;
  EXPECT_EQ(device_environment({}, "/probe.so", warnings),
            (Variables{{"OPENCL_LAYERS", "/other.so:/probe.so"}, {"NVTX_INJECTION64_PATH", "/probe.so"}}));
  ASSERT_EQ(warnings.size(), 1U);
  EXPECT_NE(warnings[0].find("/nsight.so"), std::string::npos);

  EXPECT_EQ(device_environment({true, false, false}, "/other.so", warnings),
            (Variables{{"OPENCL_LAYERS", "/other.so"}}));
  EXPECT_EQ(device_environment({false, false, false}, "/probe.so", warnings), Variables{});
  EXPECT_EQ(warnings.size(), 1U);
}

}  // namespace
}  // namespace memtally::collect
