// What the evidence covers, and the verdicts that follow, on made-up jobs.
#include "analysis/coverage.hpp"

#include <gtest/gtest.h>

#include <csignal>
#include <sstream>
#include <stdexcept>
#include <string>

#include "analysis/compare/budgets.hpp"
#include "analysis/compare/diff.hpp"
#include "analysis/memory/cgroup_parts.hpp"
#include "analysis/stacks/names.hpp"
#include "capture/sqlite/writer.hpp"
#include "report/export/openmetrics.hpp"
#include "report/json/json.hpp"
#include "report/text/summary.hpp"
#include "report/text/text.hpp"
#include "sample_capture.hpp"
#include "scratch_directory.hpp"

namespace memtally::analysis {
namespace {

using capture::Ending;

/// A program that holds 50 MiB of its 100 MiB on the heap, and a small helper. Both are fully recorded.
class Covered : public testing::Test {
 protected:
  Covered() {
    sample::Builder b;
    const auto stack = b.stack({b.native("/srv/app", {{"load", "/srv/app.c", 3}})});
    const Process ended{
        .end_ns = sample::kSecond, .ending = Ending::exited, .exit_status = 0, .peak_rss_is_final = true};
    Process first = ended;
    first.host.stacks = {{stack, {1, 50 * kMiB, 50 * kMiB, 50 * kMiB, 0, 1}}};
    update_ = b.finish({first, ended});
    program().pid = 1;
    program().command = {"app"};
    program().peak_rss_bytes = 100 * kMiB;
    helper().pid = 2;
    helper().command = {"/sbin/helper"};
    helper().peak_rss_bytes = kMiB;
    run().kernel_peak_rss_bytes = run().peak_pss_bound_bytes = run().peak_pss_bytes = 100 * kMiB;
  }

  capture::Run& run() { return update_.run; }
  Process& program() { return update_.processes[0]; }
  Process& helper() { return update_.processes[1]; }

  Job job() {
    const std::vector<std::string> paths{scratch_ / "run.db"};
    capture::Writer(paths[0], true).commit(update_);
    return load_job(paths);
  }

  /// A letter for each verdict: o(k), F(ailed) or U(nknown).
  std::string letters(const Budgets& budgets) {
    const Job checked = job();
    const std::vector<Verdict> verdicts = check_budgets(checked, budgets);
    std::ostringstream out;
    report::write_verdicts(out, checked, budgets, verdicts, {.style = {.width = 300}});
    said_ = out.str();
    std::string all;
    for (const Verdict& verdict : verdicts) all += verdict.broken() ? 'F' : verdict.unknown() ? 'U' : 'o';
    return all;
  }

  /// For RSS, the heap's peak, leaks, devices and PSS, in that order.
  std::string verdicts(uint64_t limit = 200 * kMiB, const std::vector<std::string>& ignored = {}) {
    return letters({.limits = {{ProcessMetric::rss, limit},
                               {ProcessMetric::peak, limit},
                               {ProcessMetric::leaked, limit},
                               {ProcessMetric::device_peak, limit}},
                    .pss_limit = limit,
                    .ignored = ignored});
  }

  /// The text report, the JSON and the OpenMetrics.
  std::string reports() {
    const Job shown = job();
    std::ostringstream out;
    report::write_text(out, Selection(shown), {}, {.style = {.width = 1000}});
    report::write_json(out, Selection(shown), {}, 1);
    report::write_openmetrics(out, Selection(shown), {});
    return out.str();
  }

  void never_poll(Process& process) {
    process.peak_rss_bytes = 0;
    process.peak_rss_is_final = false;
  }

  void kill(Process& process, int signal) {
    process.ending = Ending::signalled;
    process.signal = signal;
    process.exit_status = 128 + signal;
  }

  capture::Update update_;
  ScratchDirectory scratch_;
  std::string said_;
};

TEST_F(Covered, AWholeJobIsJudgedToTheByte) {
  EXPECT_EQ(verdicts(100 * kMiB), "ooooo");
  EXPECT_EQ(verdicts(100 * kMiB - 1), "FoooF");
}

TEST_F(Covered, TheKernelBoundsTheRssOfAHelperButNotItsHeap) {
  helper().not_recorded = "it is statically linked";
  never_poll(helper());
  EXPECT_EQ(verdicts(), "oUUUo");
  EXPECT_TRUE(contains(said_, "helper (pid 2) was not recorded: it is statically linked")) << said_;
  EXPECT_TRUE(contains(said_, "--ignore-process helper")) << said_;
  EXPECT_EQ(verdicts(kMiB), "FFFUF");
  EXPECT_EQ(verdicts(200 * kMiB, {"helper"}), "ooooo");
  EXPECT_EQ(verdicts(200 * kMiB, {"help"}), "oUUUo");
  EXPECT_THROW(verdicts(200 * kMiB, {"helper", "app"}), std::runtime_error);

  run().kernel_peak_rss_bytes = 150 * kMiB;
  EXPECT_EQ(verdicts(), "oUUUo");
  EXPECT_TRUE(contains(said_, "peak RSS is at most 150 MiB")) << said_;
  EXPECT_EQ(verdicts(120 * kMiB), "UUUUo");
  run().kernel_peak_rss_bytes.reset();
  EXPECT_EQ(verdicts(), "UUUUo");
}

TEST_F(Covered, WhatOnlyTheKernelSawIsNotIgnoredWithAnotherProcess) {
  run().kernel_peak_rss_bytes = 500 * kMiB;
  EXPECT_EQ(verdicts(200 * kMiB, {"helper"}), "Uoooo");
  helper().peak_rss_bytes = 500 * kMiB;
  EXPECT_EQ(verdicts(), "Foooo");
  EXPECT_EQ(verdicts(200 * kMiB, {"helper"}), "ooooo");
}

TEST_F(Covered, EachGapStopsOnlyTheBudgetsThatItTouches) {
  const capture::Update whole = update_;
  const auto after = [&](auto change) {
    update_ = whole;
    change();
    return verdicts();
  };
  EXPECT_EQ(after([&] { helper().heap_gaps = {"it loaded a library with dlmopen"}; }), "oUUUo");
  EXPECT_TRUE(contains(said_, "dlmopen")) << said_;
  EXPECT_EQ(after([&] { helper().lost_events = 1; }), "oUUUo");
  EXPECT_EQ(after([&] { helper().device_gaps = {{"cuda", "no driver"}}; }), "oooUo");
  EXPECT_EQ(after([&] { helper().ending = Ending::left_running; }), "UUUUU");
  EXPECT_EQ(after([&] { run().peak_pss_bound_bytes = 201 * kMiB; }), "ooooU");
  EXPECT_EQ(after([&] { run().peak_pss_bound_bytes = 200 * kMiB; }), "ooooo");
  EXPECT_EQ(after([&] { run().stop_reason = "the disk is full"; }), "UUUUU");
  EXPECT_EQ(after([&] { run().finished = false; }), "UUUUU");
  EXPECT_EQ(after([&] { run().lost_events = 1; }), "UUUUU");
  EXPECT_EQ(after([&] { update_.processes.clear(); }), "UUUUU");
  // What an exec takes away is no leak, seen or not.
  EXPECT_EQ(after([&] {
              helper().not_recorded = "it is static";
              helper().ending = Ending::replaced;
            }),
            "oUoUo");
}

TEST_F(Covered, WithoutTheCollectorsBoundPssIsBoundedByThePeaksThatOverlap) {
  run().peak_pss_bound_bytes.reset();
  helper().peak_rss_bytes = 80 * kMiB;
  EXPECT_EQ(verdicts(180 * kMiB), "ooooo");
  EXPECT_EQ(verdicts(179 * kMiB), "ooooU");
  helper().start_ns = 2 * sample::kSecond;
  helper().end_ns = 3 * sample::kSecond;
  EXPECT_EQ(verdicts(100 * kMiB), "ooooo");
  never_poll(helper());
  EXPECT_EQ(verdicts(), "ooooU");
  EXPECT_EQ(verdicts(200 * kMiB, {"helper"}), "ooooo");
}

TEST_F(Covered, AJobThatDidNotRunToItsEndIsNotVouchedFor) {
  kill(helper(), SIGKILL);
  EXPECT_EQ(verdicts(), "ooooo");
  program().exit_status = 137;
  EXPECT_EQ(verdicts(), "UUUUU");
  program().exit_status = 0;
  helper().oom_killed = true;
  EXPECT_EQ(verdicts(), "UUUUU");
  EXPECT_TRUE(contains(said_, "helper (pid 2) was killed for lack of memory")) << said_;
  EXPECT_EQ(verdicts(kMiB), "FFFUF");
}

TEST_F(Covered, ABaselineWithAGapCanPassAJobButNotFailIt) {
  const Job whole = job();
  helper().not_recorded = "it is static";
  const Job partial = job();
  EXPECT_EQ(letters({.baseline = &whole}), "oUUU");
  helper().not_recorded.clear();
  EXPECT_EQ(letters({.baseline = &partial}), "oooo");
  helper().host.totals.peak_bytes = 80 * kMiB;
  EXPECT_EQ(letters({.baseline = &whole}), "oFoo");
  EXPECT_EQ(letters({.baseline = &partial}), "oUoo");
  EXPECT_TRUE(contains(said_, "in the baseline, helper (pid 2)")) << said_;
}

TEST_F(Covered, RssThatWasNotRecordedIsNowhereZero) {
  const Job measured = job();
  never_poll(program());
  never_poll(helper());
  run().peak_pss_bytes = 0;
  run().kernel_peak_rss_bytes = run().peak_pss_bound_bytes = std::nullopt;
  EXPECT_EQ(verdicts(), "UoooU");
  const std::string text = reports() + report::summary(run(), update_.processes, "");
  for (const char* words : {"\npeak RSS not recorded", "memtally: peak RSS not recorded",
                            "\"peak_rss_bytes\": null", "\"peak_pss_bytes\": null", "\"total\": null"})
    EXPECT_TRUE(contains(text, words)) << words;
  for (const char* words : {"0 B together", "memtally_peak_rss", "memtally_peak_pss", "memtally_rss_part"})
    EXPECT_FALSE(contains(text, words)) << words;
  const Job unmeasured = job();
  for (const Change& total : diff(Selection(measured), Selection(unmeasured), StackMetric::peak).totals)
    EXPECT_EQ(total.delta(), 0) << total.name;
}

TEST_F(Covered, ACutIsBlamedOnMemoryOnlyWithEvidence) {
  run().finished = false;
  program().ending = helper().ending = Ending::running;
  run().memory_limit_bytes = 1000 * kMiB;
  run().cgroup = {
      {sample::kSecond,
       1000 * kMiB,
       0,
       {{"anon", 100 * kMiB}, {"file", 880 * kMiB}, {"shmem", 30 * kMiB}, {"kernel", 20 * kMiB}}}};
  const std::string text = reports();
  for (const char* words :
       {"cut off after 1.00 s", "\"ending\": \"cut_off\"", "does not show why", "allows 1000 MiB",
        "100 MiB anonymous, 850 MiB page cache, 30.0 MiB tmpfs and shared memory, 20.0 MiB kernel",
        "50.0 MiB was from load (app.c:3)"})
    EXPECT_TRUE(contains(text, words)) << words << text;
  for (const char* words : {"still running", "Out of memory", "Lack of memory"})
    EXPECT_FALSE(contains(text, words)) << words;

  run().cgroup->oom_kills = 1;
  EXPECT_TRUE(contains(reports(), "Lack of memory is the likely cause: the kernel had"));
  run().cgroup->oom_kills = 0;
  run().cgroup->stat[2].second = 870 * kMiB;
  EXPECT_TRUE(contains(reports(), "97% of the limit"));
  EXPECT_TRUE(contains(reports(), "Files in tmpfs"));
}

TEST(CgroupParts, Version1CountsTheGroupsBelowAndHasNoLineForTheKernel) {
  const auto parts = cgroup_parts({.current_bytes = 100,
                                   .stat = {{"cache", 1},
                                            {"rss", 1},
                                            {"shmem", 1},
                                            {"total_cache", 60},
                                            {"total_rss", 30},
                                            {"total_shmem", 45}}});
  ASSERT_TRUE(parts);
  EXPECT_EQ((std::vector{parts->anonymous, parts->page_cache, parts->shared, parts->kernel}),
            (std::vector<uint64_t>{30, 15, 45, 10}));
  EXPECT_FALSE(cgroup_parts({.current_bytes = 100}));
}

}  // namespace
}  // namespace memtally::analysis
