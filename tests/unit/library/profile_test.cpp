#include <random>
#include <thread>

#include "memtally/instrument.hpp"
#include "support.hpp"

using memtally::OperationProfile;
using memtally::OperationScope;

[[gnu::noinline]] void run_matmul(OperationProfile& profile, uint64_t& now_ns) {
  const OperationScope scope(profile, "matmul", "BLAS");
  now_ns += 250;
}

namespace {

using Mode = OperationProfile::Mode;
using Pairs = std::vector<memtally::OperationPair>;

static_assert(!std::is_constructible_v<OperationScope, std::string>);
static_assert(!std::is_constructible_v<OperationScope, OperationProfile&, const char*, std::string>);
static_assert(std::is_constructible_v<OperationScope, const std::string&, std::string&>);

TEST(Profile, TheModeChoosesWhatIsKept) {
  for (const Mode mode : {Mode::off, Mode::operations, Mode::methods, Mode::all}) {
    OperationProfile profile(mode);
    int heard = 0;
    profile.add_listener([&](auto...) { ++heard; });
    profile.record("add", "scalar", 5);
    profile.record_cause("strided");
    const bool has_figures = mode == Mode::operations || mode == Mode::all;
    EXPECT_EQ(profile.mode(), mode);
    EXPECT_EQ(profile.figures().total_calls, has_figures);
    EXPECT_EQ(profile.named_trees().size(), has_figures);
    EXPECT_EQ(profile.method_tree().total_events(), mode == Mode::methods || mode == Mode::all);
    EXPECT_EQ(heard, mode != Mode::off);
  }
  EXPECT_EQ(OperationProfile().mode(), Mode::off);
}

TEST(Profile, CountsAndTimesPerNameAndCategory) {
  OperationProfile profile(Mode::operations);
  for (const uint64_t ns : {30, 5, 10}) profile.record("add", "scalar", ns);
  profile.record("add", "broadcast", 55);
  profile.record("gemm", "BLAS", 300);
  const auto figures = profile.figures();
  EXPECT_EQ(figures.total_calls, 5);
  EXPECT_EQ(figures.total_ns, 400);
  ASSERT_EQ(figures.by_name.size(), 2);
  const auto& add = figures.by_name[1];
  EXPECT_EQ(std::tie(add.name, add.count, add.total_ns, add.min_ns, add.max_ns),
            std::tuple("add", 4U, 100U, 5U, 55U));
  EXPECT_EQ(std::tie(add.mean_ns, add.median_ns, add.percent_of_calls, add.percent_of_time),
            std::tuple(25, 20, 80, 25));
  const auto& scalar = figures.by_category.at(2);
  EXPECT_EQ(std::tie(scalar.category, scalar.count, scalar.median_ns), std::tuple("scalar", 3U, 10));
  EXPECT_NE(figures.text().find(
                "         4  80.0%    100 ns  25.0%      5 ns     20 ns     25 ns     55 ns  add\n"),
            std::string::npos)
      << figures.text();
}

TEST(Profile, TheMedianIsWithinItsBound) {
  std::mt19937_64 random(1);
  for (int round = 0; round < 100; ++round) {
    OperationProfile profile(Mode::operations);
    std::vector<uint64_t> durations(1 + random() % 40);
    for (uint64_t& ns : durations) profile.record("op", "", ns = random() >> random() % 8 >> round % 60);
    std::sort(durations.begin(), durations.end());
    const double median = 0.5 * durations[(durations.size() - 1) / 2] + 0.5 * durations[durations.size() / 2];
    ASSERT_NEAR(profile.figures().by_name.at(0).median_ns, median, median / 32);
  }
}

TEST(Profile, PairsNeverCrossThreads) {
  OperationProfile profile(Mode::operations);
  profile.record("a", "x", 1);
  for (int i = 0; i < 2; ++i) {
    std::thread([&] {
      profile.record("c", "y", 1);
      profile.record("d", "y", 1);
    }).join();
  }
  profile.record("b", "y", 1);
  EXPECT_EQ(profile.figures().name_pairs, (Pairs{{"c", "d", 2}, {"a", "b", 1}}));
  EXPECT_EQ(profile.figures().category_pairs, (Pairs{{"y", "y", 2}, {"x", "y", 1}}));
}

TEST(Profile, NamesAreToldApartByTheirTextNotTheirAddress) {
  OperationProfile profile(Mode::operations);
  std::string name = "?";
  for (const char letter : std::string_view("aaabaaab")) profile.record(name = letter, "", 1);
  EXPECT_EQ(profile.figures().name_pairs, (Pairs{{"a", "a", 4}, {"a", "b", 2}, {"b", "a", 1}}));
}

TEST(Profile, PairsStayExactWithManyNames) {
  OperationProfile profile(Mode::operations);
  for (int call = 0; call <= 2 * 400; ++call) profile.record(std::to_string(call % 400), "x", 1);
  const auto figures = profile.figures();
  EXPECT_EQ(figures.name_pairs.size(), 400);
  for (const auto& pair : figures.name_pairs)
    ASSERT_EQ(pair, (memtally::OperationPair{pair.previous,
                                             std::to_string((std::stoi(pair.previous) + 1) % 400), 2}));
  EXPECT_EQ(figures.category_pairs, (Pairs{{"x", "x", 800}}));
}

TEST(Profile, ALongCallIsStrictlyOverTheThreshold) {
  OperationProfile usual(Mode::operations), strict(Mode::operations, {.long_call_ns = 10});
  for (const uint64_t ns : {11, 100'000, 100'001}) {
    usual.record("gemm", "BLAS", ns);
    strict.record("gemm", "BLAS", ns);
  }
  const auto row = usual.figures().long_calls.at(0);
  EXPECT_EQ(std::tie(row.name, row.category, row.count, row.min_ns),
            std::tuple("gemm", "BLAS", 1U, 100'001U));
  EXPECT_EQ(strict.figures().long_calls.at(0).count, 3);
}

TEST(Profile, TreesAreWeightedByDurationOrCountEvents) {
  OperationProfile profile(Mode::all, {.trim_patterns = {"dispatch"}});
  profile.record("add", "", 40, stack_of("main>dispatch"));
  profile.record("add", "", 2, stack_of("main"));
  profile.record_cause("strided", stack_of("main>dispatch"));
  profile.record_cause("strided", stack_of("main"));
  profile.record_cause("mixed order", stack_of("other"));
  EXPECT_EQ(profile.method_tree().render(true), "main  [42 ns, 2 calls]\n");
  EXPECT_EQ(profile.named_trees().at("strided").render(true), "main  [2 events, 2 calls]\n");
  EXPECT_EQ(profile.named_trees().at("mixed order").total_events(), 1);
}

TEST(Profile, ResetRemovesKeysAndPredecessorsAndKeepsListeners) {
  OperationProfile profile(Mode::all);
  std::string heard;
  const uint64_t listener = profile.add_listener([&](std::string_view name, auto...) { heard += name; });
  profile.record("a", "x", 200'000);
  profile.record_cause("strided");
  profile.reset();
  EXPECT_EQ(profile.figures().text(), "Operations: 0, in 0 ns\n");
  EXPECT_EQ(profile.named_trees().size() + profile.method_tree().total_events(), 0);
  profile.record("b", "x", 1);
  EXPECT_EQ(profile.figures().name_pairs, Pairs{});
  EXPECT_TRUE(profile.remove_listener(listener));
  EXPECT_FALSE(profile.remove_listener(listener));
  profile.record("c", "x", 1);
  EXPECT_EQ(heard, "ab");
}

TEST(Profile, AListenerMayQueryTheProfile) {
  OperationProfile profile(Mode::operations);
  uint64_t seen = 0;
  profile.add_listener([&](auto...) { seen = profile.figures().total_calls; });
  profile.record("a", "", 1);
  EXPECT_EQ(seen, 1);
}

TEST(Scope, TimesOperationsAndPhasesByTheProfilesClock) {
  uint64_t now_ns = 0;
  OperationProfile profile(Mode::all, {.clock = memtally::Clock([&] { return now_ns; })});
  {
    const memtally::PhaseScope phase(profile, "forward");
    run_matmul(profile, now_ns);
    now_ns += 50;
  }
  const auto figures = profile.figures();
  EXPECT_EQ(figures.total_ns, 250);
  EXPECT_EQ(figures.by_category.at(0).category, "BLAS");
  EXPECT_EQ(figures.phases.at(0).total_ns, 300);
  EXPECT_EQ(profile.method_tree().total_weight(), 250);
  EXPECT_EQ(innermost_of(profile.method_tree().last_descriptor()), "run_matmul");
}

TEST(Scope, KeepsTheModeThatItBeganUnder) {
  OperationProfile profile;
  {
    const OperationScope unseen(profile, "unseen");
    profile.set_mode(Mode::operations);
    const OperationScope seen(profile, "seen");
    profile.reset();
  }
  ASSERT_EQ(profile.figures().total_calls, 1);
  EXPECT_EQ(profile.figures().by_name[0].name, "seen");
}

}  // namespace
