#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <fstream>

#include "library/read_snapshot.hpp"
#include "memtally/memory_snapshot.hpp"
#include "support.hpp"

namespace {

using memtally::MemorySnapshot;

constexpr int64_t kMebibyte = 1 << 20;

void* touched_mapping(size_t bytes) {
  void* mapping = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return std::memset(mapping, 1, bytes);
}

TEST(Snapshot, IsAPlainValueThatStartsAtZero) {
  MemorySnapshot snapshot;
  EXPECT_TRUE(snapshot.identical_to({0, 0, 0}));
  snapshot.vm_bytes = 7;
  EXPECT_TRUE(snapshot.identical_to({.vm_bytes = 7}));
}

TEST(Snapshot, FollowsTheProcess) {
  const auto before = MemorySnapshot::capture();
  EXPECT_NE(before, MemorySnapshot());
  void* mapping = touched_mapping(32 * kMebibyte);
  const auto during = MemorySnapshot::capture();
  munmap(mapping, 32 * kMebibyte);
  const auto after = MemorySnapshot::capture();
  EXPECT_GT((during - before).rss_bytes, 28 * kMebibyte);
  EXPECT_GE((during - before).vm_bytes, 32 * kMebibyte);
  EXPECT_LT((after - during).rss_bytes, -28 * kMebibyte);
  EXPECT_GT(after.peak_rss_bytes, after.rss_bytes + 24 * kMebibyte);
}

TEST(Snapshot, TakesEachFigureFromItsSourceOrFails) {
  const std::string directory = testing::TempDir() + "memtally-proc-" + std::to_string(getpid());
  const auto capture = [&] { return memtally::library::read_snapshot(directory); };
  EXPECT_OUTCOME(capture(), "unreadable");
  std::filesystem::create_directory(directory);
  std::ofstream(directory + "/statm") << "100 30 5 1 0 20 0\n";
  std::ofstream(directory + "/status") << "Name:\tVmHWM: 1\nVmPeak:\t 999 kB\n";
  EXPECT_OUTCOME(capture(), "malformed");
  std::ofstream(directory + "/status", std::ios::app) << "VmHWM:\t     500 kB\n";
  const uint64_t page = sysconf(_SC_PAGESIZE);
  EXPECT_TRUE(capture().identical_to({30 * page, 100 * page, 512'000}));
  std::ofstream(directory + "/statm") << "100\n";
  EXPECT_OUTCOME(capture(), "malformed");
  std::filesystem::remove_all(directory);
}

TEST(Snapshot, OperatorsCompareResidentBytesOnly) {
  const MemorySnapshot small{1, 900, 900}, same{1, 5, 5}, large{2, 0, 0};
  EXPECT_TRUE(small == same && small <= same && small >= same);
  EXPECT_FALSE(small != same || small < same || small > same);
  EXPECT_TRUE(small < large && large > small && small != large);
  EXPECT_FALSE(small.identical_to({1, 5, 900}) || small.identical_to({1, 900, 5}));
}

TEST(Snapshot, DifferencesAreSigned) {
  EXPECT_EQ((MemorySnapshot{1, 9, 4} - MemorySnapshot{3, 2, 4}), (memtally::MemoryDifference{-2, 7, 0}));
}

TEST(LeakCheck, FailsOnGrowthPastTheTolerance) {
  std::vector<void*> leaked;
  const auto check = memtally::check_for_leak([&] { leaked.push_back(touched_mapping(4 * kMebibyte)); },
                                              {.iterations = 5, .tolerance_bytes = 8 * kMebibyte});
  EXPECT_EQ(leaked.size(), 7);
  EXPECT_FALSE(check.passed);
  EXPECT_GT(check.rss_bytes_per_iteration, 3 * kMebibyte);
  EXPECT_DOUBLE_EQ(check.rss_bytes_per_iteration * 5, check.growth.rss_bytes);
  EXPECT_TRUE(check.text().starts_with("failed: RSS changed by +")) << check.text();
  for (void* mapping : leaked) munmap(mapping, 4 * kMebibyte);
}

TEST(LeakCheck, DoesNotCountTheWarmUp) {
  void* cache = nullptr;
  const auto check =
      memtally::check_for_leak([&] { cache = cache ? cache : touched_mapping(32 * kMebibyte); },
                               {.iterations = 3, .tolerance_bytes = 8 * kMebibyte, .warm_up = 1});
  EXPECT_TRUE(check.passed) << check.text();
  munmap(cache, 32 * kMebibyte);
}

TEST(LeakCheck, RunsNothingWithoutIterations) {
  int runs = 0;
  EXPECT_OUTCOME((void)memtally::check_for_leak([&] { ++runs; }, {.iterations = 0}), "invalid_argument");
  EXPECT_EQ(runs, 0);
}

}  // namespace
