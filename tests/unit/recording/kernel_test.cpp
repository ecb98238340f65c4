// What the collector reads from the kernel, and asks of it.
#include <gtest/gtest.h>
#include <sys/mman.h>

#include <algorithm>
#include <fstream>
#include <future>

#include "collect/cgroup.hpp"
#include "collect/courtesy.hpp"
#include "collect/residency.hpp"

namespace memtally::collect {
namespace {

TEST(Courtesy, KeepsEveryThreadOffOneProcessorForAWhile) {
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
  Courtesy courtesy;
  courtesy.keep_off(processor);
  is_set.set_value();
  const cpu_set_t during = other_thread.get();
  EXPECT_FALSE(CPU_ISSET(processor, &during));
  EXPECT_EQ(CPU_COUNT(&during), CPU_COUNT(&before) - 1);

  // The number comes from the program's memory.
  courtesy.keep_off(UINT32_MAX);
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

TEST_F(Cgroup, Version2TakesTheTightestLimitAndClaimsEachKillOnce) {
  put("job/memory.max", "4096\n");
  put("job/step/memory.max", "max\n");
  put("job/step/memory.events", "oom 5\noom_kill 2\n");
  MemoryCgroup group("0::/job/step\n", root);
  EXPECT_EQ(group.limit_bytes(), 4096);
  EXPECT_FALSE(group.claim_oom_kill());
  put("job/step/memory.events", "oom 6\noom_kill 3\n");
  EXPECT_TRUE(group.claim_oom_kill());
  EXPECT_FALSE(group.claim_oom_kill());
}

TEST_F(Cgroup, Version1InAContainerIsAtTheRoot) {
  put("memory/memory.limit_in_bytes", "8192\n");
  EXPECT_EQ(MemoryCgroup("4:cpu:/other\n3:memory:/docker/abc\n0::/\n", root).limit_bytes(), 8192);
  put("memory/memory.limit_in_bytes", "9223372036854771712\n");
  EXPECT_EQ(MemoryCgroup("3:memory:/\n", root).limit_bytes(), std::nullopt);
}

}  // namespace
}  // namespace memtally::collect
