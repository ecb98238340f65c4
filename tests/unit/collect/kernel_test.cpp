// What the collector reads from the kernel, and asks of it.
#include <gtest/gtest.h>
#include <sys/mman.h>

#include <algorithm>
#include <fstream>
#include <future>

#include "collect/loop/cpu_affinity.hpp"
#include "collect/rss/cgroup.hpp"
#include "collect/rss/pss_bounds.hpp"
#include "collect/rss/residency.hpp"
#include "collect/rss/snapshot_rule.hpp"

namespace memtally::collect {
namespace {

TEST(CpuAffinity, KeepsEveryThreadOffOneProcessorForAWhile) {
  const auto allowed = [] {
    cpu_set_t set;
    sched_getaffinity(0, sizeof set, &set);
    return set;
  };
  const cpu_set_t before = allowed();
  if (CPU_COUNT(&before) < 2) GTEST_SKIP() << "there is only one processor";
  std::promise<void> is_set;
  auto other_thread = std::async(std::launch::async, [&, ready = is_set.get_future()] {
    ready.wait();
    return allowed();
  });
  const auto processor = static_cast<uint32_t>(sched_getcpu());
  CpuAffinity affinity;
  affinity.keep_off(processor);
  is_set.set_value();
  const cpu_set_t during = other_thread.get();
  EXPECT_FALSE(CPU_ISSET(processor, &during));
  EXPECT_EQ(CPU_COUNT(&during), CPU_COUNT(&before) - 1);

  // The number comes from the program's memory.
  affinity.keep_off(UINT32_MAX);
  const cpu_set_t after = allowed();
  EXPECT_TRUE(CPU_EQUAL(&after, &before));
}

class ResidencyBy : public testing::TestWithParam<Residency::Method> {};

TEST_P(ResidencyBy, WrittenPagesAreResidentAndOthersAreNot) {
  const size_t quarter = 64 * page_bytes();
  // Guards on both sides keep the kernel from merging it with its neighbours.
  auto* guarded =
      static_cast<char*>(mmap(nullptr, 6 * quarter, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  char* area = guarded + quarter;
  mprotect(area, 4 * quarter, PROT_READ | PROT_WRITE);
  std::fill_n(area + quarter, quarter, 1);
  ASSERT_EQ(std::count(area + 2 * quarter, area + 3 * quarter, 0), quarter);

  const std::optional<Residency> residency = Residency::read(ProcFiles(getpid()), GetParam());
  munmap(guarded, 6 * quarter);
  ASSERT_TRUE(residency);
  if (residency->method() != GetParam()) GTEST_SKIP() << "this kernel lacks the method";
  const auto begin = reinterpret_cast<uintptr_t>(area);
  EXPECT_EQ(residency->resident_bytes(begin, begin + 4 * quarter), quarter);
  EXPECT_EQ(residency->resident_bytes(begin + quarter, begin + 2 * quarter),
            GetParam() == Residency::Method::coarse ? quarter / 4 : quarter);
}

TEST_P(ResidencyBy, WrittenPagesOfAPrivateFileAreCopies) {
  const size_t quarter = 64 * page_bytes();
  std::FILE* file = std::tmpfile();
  ASSERT_EQ(ftruncate(fileno(file), static_cast<off_t>(4 * quarter)), 0);
  auto* area =
      static_cast<char*>(mmap(nullptr, 4 * quarter, PROT_READ | PROT_WRITE, MAP_PRIVATE, fileno(file), 0));
  std::fclose(file);
  std::fill_n(area, quarter, 1);
  ASSERT_EQ(std::count(area, area + 4 * quarter, 1), quarter);

  const std::optional<Residency> residency = Residency::read(ProcFiles(getpid()), GetParam());
  munmap(area, 4 * quarter);
  ASSERT_TRUE(residency);
  if (residency->method() != GetParam()) GTEST_SKIP() << "this kernel lacks the method";
  const auto mapping =
      std::ranges::find(residency->mappings(), reinterpret_cast<uintptr_t>(area), &Mapping::begin);
  ASSERT_NE(mapping, residency->mappings().end());
  EXPECT_EQ(mapping->copied_bytes, quarter);
}

INSTANTIATE_TEST_SUITE_P(Methods, ResidencyBy,
                         testing::Values(Residency::Method::scan, Residency::Method::pagemap,
                                         Residency::Method::coarse));

class Cgroup : public testing::Test {
 protected:
  ~Cgroup() override { std::filesystem::remove_all(root); }
  void put(const std::string& path, const std::string& text) {
    std::filesystem::create_directories((root / path).parent_path());
    std::ofstream(root / path) << text;
  }
  std::filesystem::path root = testing::TempDir() + "cgroup-" + std::to_string(getpid());
};

TEST_F(Cgroup, Version2TakesTheTightestLimitAndTakesEachKillOnce) {
  put("job/memory.max", "4096\n");
  put("job/step/memory.max", "max\n");
  put("job/step/memory.events", "oom 5\noom_kill 2\n");
  MemoryCgroup group("0::/job/step\n", root);
  EXPECT_EQ(group.limit_bytes(), 4096);
  EXPECT_FALSE(group.take_oom_kill());
  put("job/step/memory.events", "oom 6\noom_kill 3\n");
  EXPECT_TRUE(group.take_oom_kill());
  EXPECT_FALSE(group.take_oom_kill());
}

TEST_F(Cgroup, Version1InAContainerIsAtTheRoot) {
  put("memory/memory.limit_in_bytes", "8192\n");
  EXPECT_EQ(MemoryCgroup("4:cpu:/other\n3:memory:/docker/abc\n0::/\n", root).limit_bytes(), 8192);
  put("memory/memory.limit_in_bytes", "9223372036854771712\n");
  EXPECT_EQ(MemoryCgroup("3:memory:/\n", root).limit_bytes(), std::nullopt);
}

TEST_F(Cgroup, Version2KeepsTheReadingFromBeforeAKill) {
  const auto set = [&](int current, int kills) {
    put("pod/memory.current", std::to_string(current));
    put("pod/memory.stat", "anon " + std::to_string(current - 10) + "\nshmem 10\n");
    put("pod/app/memory.events", "oom_kill " + std::to_string(kills));
  };
  put("pod/memory.max", "1000\n");
  set(990, 4);
  MemoryCgroup group("0::/pod/app\n", root);
  group.read(1);
  set(50, 5);
  group.read(2);
  using Stat = decltype(capture::CgroupMemory::stat);
  ASSERT_TRUE(group.reading());
  EXPECT_EQ(group.reading()->current_bytes, 990);
  EXPECT_EQ(group.reading()->stat, (Stat{{"anon", 980}, {"shmem", 10}}));
  EXPECT_EQ(group.reading()->oom_kills, 1);

  set(995, 5);
  group.read(3);
  EXPECT_EQ(group.reading()->time_ns, 3);
  set(50, 5);
  group.read(4);
  EXPECT_EQ(group.reading()->time_ns, 3);
}

TEST_F(Cgroup, EachHalfOfTheWayToTheLimitCallsForACommit) {
  put("memory.max", "1000\n");
  MemoryCgroup group("0::/\n", root);
  std::vector<int> commits;
  for (int current = 0; current <= 1000; current += 5) {
    put("memory.current", std::to_string(current));
    if (group.has_approached_limit(0)) commits.push_back(current);
  }
  EXPECT_EQ(commits, (std::vector{500, 750, 875, 940, 970, 985, 995}));
  // The page cache makes way for the job.
  EXPECT_FALSE(group.has_approached_limit(5));
  EXPECT_TRUE(group.has_approached_limit(10));
}

class PssBoundsOfAFamily : public testing::Test {
 protected:
  static constexpr uint64_t kMiB = 1 << 20;
  /// A parent with 100 MiB, and a child that it has just forked.
  PssBoundsOfAFamily() {
    const MemoryStatus status{
        .rss_bytes = 100 * kMiB, .peak_rss_bytes = 100 * kMiB, .anonymous_bytes = 100 * kMiB, .faults = 1};
    members = {{.key = 1, .pid = 1, .status = status}};
    bounds.update(members);
    members.push_back({.key = 2, .pid = 2, .parent_pid = 1, .is_forked = true, .status = status});
    bounds.update(members);
  }
  void fault_in_parent(uint64_t bytes) {
    members[0].status.faults += bytes / page_bytes();
    bounds.update(members);
  }
  PssBounds bounds;
  std::vector<PssBounds::Member> members;
};

TEST_F(PssBoundsOfAFamily, AMeasurementClearsFaultsThatCopiedNothing) {
  fault_in_parent(60 * kMiB);
  EXPECT_EQ(bounds.lower_bytes() / kMiB, 100);
  EXPECT_EQ(bounds.peak_bound_bytes() / kMiB, 160);
  const SharedMemory half{.rss_bytes = 100 * kMiB, .anonymous_bytes = 100 * kMiB, .pss_bytes = 50 * kMiB};
  EXPECT_EQ(bounds.measure(members, std::vector{half, half}) / kMiB, 100);
  EXPECT_EQ(bounds.peak_bound_bytes() / kMiB, 100);
}

TEST_F(PssBoundsOfAFamily, CopiesThatAnExitHidesStayInTheBound) {
  fault_in_parent(60 * kMiB);
  members.pop_back();
  bounds.update(members);
  EXPECT_EQ(bounds.upper_bytes() / kMiB, 100);
  EXPECT_EQ(bounds.peak_bound_bytes() / kMiB, 160);
}

/// A simulated process, for which snapshots cost nothing unless a test spends the budget.
class Snapshots : public testing::Test {
 protected:
  using enum SnapshotRule::Trigger;
  static constexpr uint64_t kMiB = 1 << 20;

  /// Reads its RSS a millisecond after the last time. True if that takes a snapshot.
  bool read(SnapshotRule::Trigger trigger, uint64_t rss_bytes, uint64_t live_bytes = 0) {
    if (!rule.wants_snapshot(trigger, {now_ns += kMillisecond, rss_bytes, live_bytes})) return false;
    rule.on_snapshot(rss_bytes);
    highest_bytes = std::max(highest_bytes, rss_bytes);
    ++count;
    return true;
  }
  void spend(uint64_t milliseconds) {
    budgets.snapshots.spend(milliseconds * kMillisecond);
    budgets.largest_snapshots.spend(milliseconds * kMillisecond);
  }
  /// By what share RSS must rise from `mebibytes` before a release takes a snapshot.
  double margin_at(uint64_t mebibytes) {
    SnapshotRule fresh(budgets, 0);
    fresh.wants_snapshot(release, {0, mebibytes * kMiB});
    fresh.on_snapshot(mebibytes * kMiB);
    uint64_t more = 0;
    while (!fresh.wants_snapshot(release, {0, (mebibytes + more) * kMiB})) ++more;
    return static_cast<double>(more) / static_cast<double>(mebibytes);
  }

  SnapshotBudgets budgets;
  SnapshotRule rule{budgets, 0};
  uint64_t now_ns = 0;
  uint64_t highest_bytes = 0;
  int count = 0;
};

TEST_F(Snapshots, APeakIsCaughtCloselyWithFewSnapshots) {
  for (uint64_t rss = 100 * kMiB; rss < 1000 * kMiB; rss += kMiB) {
    read(poll, rss);
    if (rule.is_due()) read(release, rss - rule.threshold_bytes());
    ASSERT_GT(highest_bytes, (rss - kMiB) / 100 * 98);
  }
  EXPECT_LT(count, 250);
}

TEST_F(Snapshots, ASmallChangeIsIgnored) {
  EXPECT_TRUE(read(release, 2 * kMiB));
  EXPECT_FALSE(read(release, 2 * kMiB + kMiB / 4));
  EXPECT_TRUE(read(last_chance, 2 * kMiB + kMiB / 4)) << "except at exit";
}

TEST_F(Snapshots, TheProbeIsReadyForAPeakBeforeTheNextPoll) {
  read(release, 1000 * kMiB);
  read(poll, 1000 * kMiB);
  EXPECT_FALSE(rule.is_due());
  read(poll, 1010 * kMiB);
  EXPECT_TRUE(rule.is_due());
}

TEST_F(Snapshots, TheMarginWidensOnceTheBudgetIsSpent) {
  budgets.largest_snapshot_bytes = UINT64_MAX;
  spend(90);
  EXPECT_LT(margin_at(1000), 0.02);
  spend(160);
  EXPECT_GT(margin_at(1000), 0.1);
}

TEST_F(Snapshots, TheLargestProcessKeepsANarrowMarginForLonger) {
  spend(450);
  EXPECT_LT(margin_at(1000), 0.035);
  spend(550);
  EXPECT_GT(margin_at(2000), 0.1);
}

TEST_F(Snapshots, WaitsInVainBecomeRare) {
  read(release, 100 * kMiB);
  int waits = 0;
  for (int i = 0; i < 10'000; ++i) {
    if (rule.threshold_bytes() <= 4 * kMiB) waits += !read(release, 100 * kMiB);
  }
  EXPECT_GT(waits, 10);
  EXPECT_LT(waits, 200);
  EXPECT_LT(rule.threshold_bytes(), 20 * kMiB) << "a much larger release is still worth a wait";
}

TEST_F(Snapshots, AProcessThatIsKilledAsItGrowsHasARecentSnapshot) {
  spend(110);
  now_ns = 1000 * kMillisecond;
  for (uint64_t rss = 100 * kMiB; rss < 1000 * kMiB; rss += kMiB) {
    read(poll, rss);
    ASSERT_GT(highest_bytes, rss / 5 * 4);
  }
  EXPECT_LT(count, 30);
}

TEST_F(Snapshots, AHeapThatEmptiesUnannouncedGetsASnapshot) {
  now_ns = 1000 * kMillisecond;
  EXPECT_TRUE(read(poll, 100 * kMiB, 90 * kMiB));
  EXPECT_FALSE(read(poll, 110 * kMiB, 100 * kMiB));
  EXPECT_TRUE(read(poll, 110 * kMiB, 95 * kMiB));
}

TEST_F(Snapshots, TheTimelineGetsFewerSnapshotsAsTheRunGoesOn) {
  for (uint64_t i = 0; i < 60'000; ++i) read(poll, 100 * kMiB, i % 97 * kMiB);
  EXPECT_GT(count, 50);
  EXPECT_LT(count, 128);
}

TEST_F(Snapshots, AShortProcessGetsOneSnapshot) {
  for (uint64_t rss = kMiB; rss < 8 * kMiB; rss += kMiB) read(poll, rss);
  EXPECT_TRUE(read(last_chance, 8 * kMiB));
  EXPECT_EQ(count, 1);
}

TEST_F(Snapshots, OnlySmallProcessesAndTheLargestGetASnapshotAtExitWithoutBudget) {
  spend(10'000);
  budgets.largest_snapshot_bytes = 1000 * kMiB;
  EXPECT_TRUE(read(last_chance, 5 * kMiB));
  EXPECT_FALSE(read(last_chance, 500 * kMiB));
  EXPECT_TRUE(read(last_chance, 1001 * kMiB));
}

TEST_F(Snapshots, OneFromATeardownDoesNotReplaceALowerOneThatShowsTheData) {
  const auto is_teardown = [&](uint64_t live, uint64_t free) {
    capture::RssSnapshot best, later;
    best[capture::RssPart::heap_live] = 680 * kMiB;
    best[capture::RssPart::heap_free] = 140 * kMiB;
    later[capture::RssPart::heap_live] = live * kMiB;
    later[capture::RssPart::heap_free] = free * kMiB;
    return rule.is_teardown(later, best);
  };
  EXPECT_TRUE(is_teardown(660, 160)) << "it is one step of a slow teardown";
  EXPECT_FALSE(is_teardown(700, 120)) << "it shows more of the data";
  EXPECT_FALSE(is_teardown(250, 630)) << "it is higher than the best can have missed";
  spend(950);
  EXPECT_TRUE(is_teardown(250, 630)) << "with a wide margin, the best can have missed that much";
  EXPECT_TRUE(is_teardown(345, 581));
  EXPECT_FALSE(is_teardown(680, 230)) << "it grew by fragmenting";
  EXPECT_FALSE(is_teardown(250, 900)) << "it is much higher";
}

TEST_F(Snapshots, PollsAreFrequentButCheap) {
  constexpr uint64_t kPollNs = 25'000;
  int polls = 0;
  for (uint64_t age_ns = 0; age_ns < 200 * kMillisecond && polls < 1000; ++polls)
    age_ns += poll_interval_ns(age_ns, 1);
  EXPECT_EQ(polls, 100);
  EXPECT_EQ(poll_interval_ns(3'600'000 * kMillisecond, 1), 10 * kMillisecond);
  EXPECT_GE(poll_interval_ns(0, 500), 20 * (500 * kPollNs));
}

}  // namespace
}  // namespace memtally::collect
