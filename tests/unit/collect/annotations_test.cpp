#include <gtest/gtest.h>

#include <map>
#include <random>

#include "collect/annotations/buffer_tracker.hpp"
#include "collect/annotations/operation_tracker.hpp"

namespace memtally::collect {
namespace {

using wire::BufferCreated;
using wire::BufferDestroyed;
using wire::OperationBegin;
using wire::OperationEnd;

class Annotations : public testing::Test {
 protected:
  template <class Message>
  void send(const Message& message, Event event = {}) {
    wire::with_encoded(message, [&](wire::Words words) {
      event.kind = Message::kKind;
      event.words = words;
      deliver(event);
    });
  }

  void deliver(const Event& event) {
    if (wire::family_of(event.kind) == wire::Family::operation) return operations_.on_event(event);
    buffers_->on_event(event);
  }

  capture::Process filled(capture::Process process = {}) const {
    operations_.fill(process);
    buffers_->fill(process);
    return process;
  }

  capture::Operation operation(std::string_view name) const {
    for (const auto& row : filled().operations) {
      if (row.name == name) return row;
    }
    ADD_FAILURE() << "no operation " << name;
    return {};
  }

  /// Such as "a*2=200 b*1=50".
  static std::string text_of(const std::vector<capture::BufferGroup>& groups) {
    std::string text;
    for (const auto& group : groups) {
      if (!text.empty()) text += ' ';
      text += group.name + '*' + std::to_string(group.count) + '=' + std::to_string(group.bytes);
    }
    return text;
  }

  StackTable stacks_;
  OperationTracker operations_{stacks_, RunClock{}};
  NamedHeaps heaps_;
  std::optional<BufferTracker> buffers_{std::in_place, operations_, heaps_};
};

TEST_F(Annotations, SelfTimeAndAllocationsGoToTheOwnerAndPhasesIncludeWhatIsInside) {
  send(OperationBegin{.time_ns = 0, .name = "train", .is_phase = true});
  EXPECT_EQ(operations_.current(0), "train");
  send(OperationBegin{.time_ns = 10, .name = "linear", .category = "nn"},
       {.thread_allocations = 1, .thread_allocated_bytes = 8});
  send(OperationBegin{.time_ns = 20, .name = "inner phase", .is_phase = true},
       {.thread_allocations = 1, .thread_allocated_bytes = 8});
  EXPECT_EQ(operations_.current(0), "linear");
  EXPECT_EQ(operations_.current(1), "");
  send(OperationBegin{.time_ns = 30, .name = "gemm"},
       {.thread_allocations = 3, .thread_allocated_bytes = 108});
  for (const uint64_t time_ns : {70, 80, 90, 100}) {
    send(OperationEnd{.time_ns = time_ns}, {.thread_allocations = 4, .thread_allocated_bytes = 1108});
  }

  EXPECT_EQ(operation("train").time_ns, 100);
  EXPECT_EQ(operation("train").self_time_ns, 20);
  EXPECT_EQ(operation("train").allocated_bytes, 1108);
  EXPECT_EQ(operation("inner phase").allocated_bytes, 1100);
  EXPECT_EQ(operation("linear").category, "nn");
  EXPECT_EQ(operation("linear").self_time_ns, 40);
  EXPECT_EQ(operation("linear").allocations, 2);
  EXPECT_EQ(operation("inner phase").time_ns, 60);
  EXPECT_EQ(operation("gemm").allocated_bytes, 1000);
  uint64_t total_ns = 0;
  for (const auto& site : filled().operation_time) total_ns += site.value;
  EXPECT_EQ(total_ns, 100);
  EXPECT_EQ(filled().operation_time.back().stack, stacks_.with_marker({}, "gemm"));
  EXPECT_EQ(filled().trace.spans.front().kind, capture::Span::Kind::phase);
}

TEST_F(Annotations, APhaseThatIsOpenTwiceCountsABlockOnce) {
  send(OperationBegin{.time_ns = 0, .name = "walk", .is_phase = true});
  send(OperationBegin{.time_ns = 10, .name = "walk", .is_phase = true});
  for (const uint64_t time_ns : {20, 30})
    send(OperationEnd{.time_ns = time_ns}, {.thread_allocations = 1, .thread_allocated_bytes = 8});
  EXPECT_EQ(operation("walk").allocations, 1);
  EXPECT_EQ(operation("walk").allocated_bytes, 8);
}

TEST_F(Annotations, RangesWithTokensOverlapAndEndOnOtherThreads) {
  send(OperationBegin{.time_ns = 0, .name = "a", .token = 1});
  send(OperationBegin{.time_ns = 10, .name = "b", .token = 2});
  send(OperationEnd{.time_ns = 15});
  send(OperationEnd{.time_ns = 30, .token = 1});
  send(OperationEnd{.time_ns = 50, .token = 2}, {.tid = 9});
  EXPECT_EQ(operation("a").time_ns, 30);
  EXPECT_EQ(operation("a").self_time_ns, 10);
  EXPECT_EQ(operation("b").self_time_ns, 40);
  EXPECT_EQ(operations_.current(0), "");
}

TEST_F(Annotations, CallsReportedAfterwardsKeepTheirWholeTime) {
  for (const uint64_t now_ns : {1000, 1001}) {
    send(OperationBegin{.time_ns = now_ns - 500, .name = "kernel"});
    send(OperationEnd{.time_ns = now_ns});
  }
  EXPECT_EQ(operation("kernel").self_time_ns, 1000);
}

TEST_F(Annotations, AnOpenRangeCountsUpToTheEndWithoutBeingClosed) {
  send(OperationBegin{.time_ns = 10, .name = "stuck"});
  const auto process = filled({.end_ns = 110, .ending = capture::Ending::exited});
  EXPECT_EQ(process.operations.at(0).self_time_ns, 100);
  EXPECT_EQ(process.warnings.size(), 1);
  send(OperationEnd{.time_ns = 500});
  EXPECT_EQ(operation("stuck").calls, 1);
  EXPECT_EQ(operation("stuck").time_ns, 490);
}

TEST_F(Annotations, TheLongestSpansAreKept) {
  constexpr uint64_t kCalls = OperationTracker::kMaxSpans + 500;
  for (uint64_t call = 0; call < kCalls; ++call) {
    send(OperationBegin{.time_ns = call * kCalls, .name = "op"});
    send(OperationEnd{.time_ns = call * kCalls + call * 11 % kCalls});
  }
  const auto process = filled();
  EXPECT_EQ(process.trace.dropped_spans, 500);
  ASSERT_EQ(process.trace.spans.size(), OperationTracker::kMaxSpans);
  for (const auto& span : process.trace.spans) ASSERT_GE(span.duration_ns, 500);
  EXPECT_EQ(process.operations.at(0).calls, kCalls);
  EXPECT_EQ(process.operations.at(0).min_time_ns, 0);
  EXPECT_EQ(process.operations.at(0).max_time_ns, kCalls - 1);
}

TEST_F(Annotations, StepsAreThinnedEvenly) {
  for (uint64_t step = 1; step <= 5000; ++step) send(wire::Step{step * 10});
  const auto process = filled();
  EXPECT_EQ(process.step_count, 5000);
  ASSERT_EQ(process.steps.size(), 625);
  EXPECT_EQ(process.steps[1].number, 16);
  EXPECT_EQ(process.steps.back().time_ns, 50'000);
}

TEST_F(Annotations, EndlessBeginsAndNamesAreBoundedAndReported) {
  constexpr uint64_t kCalls = OperationTracker::kMaxNames + 100;
  for (uint64_t call = 0; call < kCalls; ++call) {
    const std::string name = std::to_string(call);
    send(OperationBegin{.time_ns = call, .name = name});
  }
  const auto process = filled();
  EXPECT_EQ(process.operations.size(), OperationTracker::kMaxNames + 1);
  EXPECT_EQ(operation(OperationTracker::kOtherNames).calls, 100);
  EXPECT_EQ(process.warnings.size(), 2);
}

TEST_F(Annotations, EachMemoryHasItsOwnPeak) {
  send(BufferCreated{.id = 1, .bytes = 100, .name = "a"});
  send(BufferCreated{.id = 2, .bytes = 100, .name = "a"});
  send(BufferDestroyed{.id = 1});
  send(BufferCreated{.id = 1, .bytes = 50, .name = "late"});
  send(BufferCreated{.id = 3, .bytes = 900, .name = "gpu", .device = "gpu0"});
  send(BufferDestroyed{.id = 3});
  const auto buffers = filled().buffers;
  EXPECT_EQ(text_of(buffers.at_peak), "gpu*1=900 a*2=200");
  EXPECT_EQ(text_of(buffers.at_end), "a*1=100 late*1=50");
  EXPECT_EQ(buffers.created, 4);
}

TEST_F(Annotations, ADescriptionAfterThePeakStillApplies) {
  const int64_t shape[] = {5, 5};
  send(OperationBegin{.name = "relu"});
  send(BufferCreated{.id = 1, .bytes = 100, .name = "kept"});
  send(wire::BufferDescribed{.id = 1, .dtype = "f32", .has_shape = true, .shape = shape});
  send(BufferDestroyed{.id = 1});
  const auto group = filled().buffers.at_peak.at(0);
  EXPECT_EQ(group.name, "kept");
  EXPECT_EQ(group.dtype, "f32");
  EXPECT_EQ(group.shape, (std::vector<int64_t>{5, 5}));
  EXPECT_EQ(group.operation, "relu");
}

TEST_F(Annotations, PoolsTellReservedFromUsedAndViewsAddNothing) {
  send(wire::PoolCreated{.id = 7, .bytes = 1000, .name = "arena", .device = "gpu0"});
  send(BufferCreated{.id = 1, .bytes = 300, .pool = 7, .name = "a"});
  send(BufferCreated{.id = 2, .bytes = 250, .pool = 7, .name = "view", .is_view = true});
  send(wire::PoolDestroyed{.id = 7});
  send(wire::PoolCreated{.id = 7, .bytes = 600, .name = "arena", .device = "gpu0"});
  send(BufferCreated{.id = 1, .bytes = 200, .pool = 7, .name = "b"});
  send(BufferCreated{.id = 2, .bytes = 200, .pool = 7, .name = "c", .is_view = true});
  const auto buffers = filled().buffers;
  EXPECT_EQ(text_of(buffers.at_peak), "a*1=300 view*1=250");
  EXPECT_EQ(text_of(buffers.at_end), "b*1=200 c*1=200");
  EXPECT_EQ(buffers.at_peak[0].device, "gpu0");
  EXPECT_EQ(buffers.at_peak[0].pool, "arena");
  ASSERT_EQ(buffers.pools.size(), 1);
  EXPECT_EQ(buffers.pools[0].reserved_bytes, 1000);
  EXPECT_EQ(buffers.pools[0].peak_used_bytes, 300);
  EXPECT_EQ(buffers.anomalies, 0);
}

TEST_F(Annotations, AnomaliesChangeNoTotal) {
  send(BufferCreated{.id = 1, .bytes = 10, .name = "a"});
  send(BufferCreated{.id = 1, .bytes = 20, .name = "again"});
  send(BufferCreated{.id = 2, .bytes = ~uint64_t{0}});
  send(BufferCreated{.source = wire::Source::torch, .id = 1, .bytes = 5, .name = "other"});
  send(BufferDestroyed{.id = 99});
  EXPECT_EQ(text_of(filled().buffers.at_peak), "a*1=10 other*1=5");
  EXPECT_EQ(filled().buffers.anomalies, 2);
}

TEST_F(Annotations, LimitsOnBuffersAreVisible) {
  buffers_.emplace(operations_, heaps_, BufferTracker::Limits{.live_buffers = 4, .groups = 2});
  for (uint64_t id = 1; id <= 5; ++id) send(BufferCreated{.id = id, .bytes = id * id, .name = "b"});
  const auto process = filled();
  EXPECT_EQ(text_of(process.buffers.at_peak), "b*1=16 b*1=9 [smaller buffers]*2=5");
  EXPECT_EQ(process.lost_events, 1);
  EXPECT_EQ(process.warnings.size(), 1);
}

TEST_F(Annotations, ThePeakIsWhatACopyAtEachPeakWouldGive) {
  std::mt19937_64 random(1);
  std::map<uint64_t, uint64_t> live;
  std::map<uint64_t, uint64_t> at_peak;
  uint64_t live_bytes = 0;
  uint64_t peak_bytes = 0;
  for (int event = 0; event < 2000; ++event) {
    const uint64_t id = random() % 20;
    if (live.contains(id)) {
      live_bytes -= live.extract(id).mapped();
      send(BufferDestroyed{.id = id});
    } else {
      live_bytes += live[id] = 1 + random() % 1000;
      const std::string name = std::to_string(id);
      send(BufferCreated{.id = id, .bytes = live[id], .name = name});
    }
    if (live_bytes > peak_bytes) std::tie(peak_bytes, at_peak) = std::tie(live_bytes, live);
    if (event % 10 != 0) continue;
    std::map<uint64_t, uint64_t> listed;
    for (const auto& group : filled().buffers.at_peak) listed[std::stoul(group.name)] += group.bytes;
    ASSERT_EQ(listed, at_peak);
  }
}

TEST_F(Annotations, RandomWordsLeaveTheTrackerConsistent) {
  std::mt19937_64 random(2);
  for (int count = 0; count < 20'000; ++count) {
    std::vector<uint64_t> words(random() % 16);
    for (uint64_t& word : words) word = random() % 8 ? random() % 3 : random();
    const auto family = random() % 2 ? wire::Family::operation : wire::Family::buffer;
    deliver({.kind = wire::kind_in(family, random() % 7), .words = words, .tid = int32_t(random() % 4)});
  }
  const auto process = filled();
  EXPECT_FALSE(process.operations.empty());
  EXPECT_FALSE(process.buffers.at_peak.empty());
  for (const auto& row : process.operations) EXPECT_LE(row.min_time_ns, row.max_time_ns);
  for (const auto& pool : process.buffers.pools) EXPECT_LT(pool.peak_used_bytes, uint64_t{1} << 60);
}

}  // namespace
}  // namespace memtally::collect
