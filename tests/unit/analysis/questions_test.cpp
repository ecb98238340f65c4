// The analysis and the reports, on made-up captures whose answers are known.
#include <gtest/gtest.h>

#include <fstream>
#include <random>
#include <sstream>

#include "analysis/findings/findings.hpp"
#include "analysis/overview.hpp"
#include "analysis/process_tree.hpp"
#include "analysis/stacks/call_tree.hpp"
#include "analysis/stacks/names.hpp"
#include "analysis/stacks/owners.hpp"
#include "analysis/units.hpp"
#include "capture/sqlite/writer.hpp"
#include "report/export/folded.hpp"
#include "report/json/json.hpp"
#include "report/text/summary.hpp"
#include "report/text/text.hpp"
#include "sample_capture.hpp"
#include "scratch_directory.hpp"

namespace memtally::analysis {
namespace {

using capture::Update;

class Questions : public testing::Test {
 protected:
  Job job_of(const std::vector<Update>& captures) {
    paths_.clear();
    for (const Update& update : captures) {
      paths_.push_back(scratch_ / (std::to_string(paths_.size()) + ".db"));
      capture::Writer(paths_.back(), true).commit(update);
    }
    return load_job(paths_);
  }

  /// One process, in which each stack holds that many bytes at the peak and leaks them.
  Update holding(const std::vector<StackValue>& values) const {
    Process process{.ending = capture::Ending::exited};
    for (const auto& [stack, bytes] : values)
      process.host.stacks.push_back({stack, {1, bytes, bytes, bytes, 0, 1}});
    return b_.finish({process});
  }

  /// "head | via | callers" of a stack.
  std::string shown(std::initializer_list<base::FrameId> frames) {
    const StackId stack = b_.stack(frames);
    const Job job = job_of({holding({})});
    const Site site = site_of(job.stacks, stack);
    return site.head() + " | " + site.via + " | " + site.callers();
  }

  base::FrameId own(const std::string& function, uint32_t line) {
    return b_.native("/srv/app", {{function, "/srv/app.cpp", line}});
  }
  base::FrameId libc(const std::string& function) { return b_.native("/usr/lib/libc.so.6", {{function}}); }

  static std::string text_of(const Job& job) {
    std::ostringstream out;
    report::write_text(out, Selection(job), {}, {.style = {.width = 300}});
    return out.str();
  }
  static std::string folded_of(const Job& job, StackMetric metric) {
    std::ostringstream out;
    report::write_folded(out, Selection(job), metric);
    return out.str();
  }

  sample::Builder b_;
  ScratchDirectory scratch_;
  std::vector<std::string> paths_;
};

TEST_F(Questions, ASiteIsTheUsersOwnCode) {
  const auto start = libc("__libc_start_main");
  const auto main = own("main", 9);
  const auto walk = own("walk(int)", 5);
  const auto push =
      b_.native("/srv/app", {{"std::vector<int>::push_back(int&&)", "/usr/include/c++/12/vector", 1},
                             {"allocate", "/usr/include/c++/12/bits/new_allocator.h", 2}});
  EXPECT_EQ(shown({start, main, walk, walk, push}), "walk (app.cpp:5) | std::vector<…>::push_back | main:9");
  EXPECT_EQ(shown({start, main, libc("fopen"), libc("__fopen_internal")}), "main (app.cpp:9) | fopen | ");
  EXPECT_EQ(shown({main, own("site_malloc", 3), own("xmalloc", 1)}), "site_malloc (app.cpp:3) |  | main:9");
  EXPECT_EQ(shown({start, libc("opendir"), libc("__alloc_dir")}), "opendir (libc.so.6) |  | ");
  EXPECT_EQ(shown({b_.native("/lib/libz.so.1", {})}), "libz.so.1+0x1f0 |  | ");
  EXPECT_EQ(shown({libc("start_thread"), b_.native("/lib/libz.so.1", {})}), "libz.so.1+0x1f0 |  | ");
  EXPECT_EQ(shown({start, libc("ir::parse()"), libc("ir::Node::operator new(unsigned long)")}),
            "ir::parse (libc.so.6) |  | ");
  EXPECT_EQ(shown({}), "[unknown] |  | ");
}

TEST_F(Questions, InPythonASiteIsTheUsersOwnLine) {
  const std::string packages = "/env/lib/python3.12/site-packages/";
  const auto eval = b_.native("/env/bin/python3.12", {{"_PyEval_EvalFrameDefault", "ceval.c", 1}});
  const auto script = b_.python("<module>", "/srv/train.py", 3);
  const auto importer = b_.python("_find_and_load", "<frozen importlib._bootstrap>", 1);
  const auto torch = b_.python("<module>", packages + "torch/__init__.py", 1);
  const auto numpy = b_.python("<module>", packages + "numpy/__init__.py", 1);
  const auto loads = b_.python("loads", "/env/lib/python3.12/json/__init__.py", 7);
  EXPECT_EQ(shown({eval, script, importer, torch, importer, numpy, eval}),
            "<module> (train.py:3) | import torch | ");
  EXPECT_EQ(shown({eval, script, eval, loads, eval}), "<module> (train.py:3) | json.loads | ");
  EXPECT_EQ(shown({eval, loads, libc("qsort")}), "loads (__init__.py:7) | qsort | ");
  const auto generated = b_.python("__init__", "<string>", 2);
  EXPECT_EQ(shown({script, loads, generated}), "<module> (train.py:3) | json.loads | ");
  EXPECT_EQ(shown({eval, generated, loads}), "__init__ (<string>:2) | json.loads | ");
}

TEST_F(Questions, ImportsOnOneLineAreApartEvenIfTheImporterAllocatesFirst) {
  const auto script = b_.python("<module>", "/srv/train.py", 3);
  const auto importer = b_.python("_find_and_load", "<frozen importlib._bootstrap>", 1);
  const auto module = [&](const std::string& name) {
    return b_.python("<module>", "/env/lib/python3.12/site-packages/" + name + ".py", 1);
  };
  const std::vector<StackValue> values{{b_.stack({script, importer}), 1},
                                       {b_.stack({script, importer, module("torch")}), 20},
                                       {b_.stack({script, importer, module("numpy")}), 10}};
  const Job job = job_of({holding(values)});
  EXPECT_EQ(owners(job.stacks, {values}).size(), 3);
}

TEST_F(Questions, LeadersAreTheFirstOwnersAndTheSumOfTheRest) {
  constexpr uint64_t kSites = 3000;
  std::vector<StackValue> values;
  for (uint32_t line = 1; line <= kSites; ++line)
    values.push_back({b_.stack({own("f", line)}), line * 7 % kSites + 1});
  const Job job = job_of({holding(values)});
  const Leaders found = leaders(job.stacks, {values}, 2);
  EXPECT_GT(found.other_count, 0);
  EXPECT_EQ(found.owners[0].values[0], kSites);
  EXPECT_EQ(found.owners[1].stack, owners(job.stacks, {values})[1].stack);
  EXPECT_EQ(found.count_after(2), kSites - 2);
  EXPECT_EQ(found.values_after(2)[0], (kSites - 2) * (kSites - 1) / 2);
}

TEST_F(Questions, FoldingImportsChangesNoReport) {
  const auto script = b_.python("<module>", "/srv/train.py", 3);
  const auto importer = b_.python("_find_and_load", "<frozen importlib._bootstrap>", 1);
  const auto torch = b_.python("<module>", "/env/site-packages/torch/__init__.py", 1);
  const auto hook = b_.python("hook", "/srv/train.py", 9);
  const Update update = holding({{b_.stack({script, importer, torch, libc("qsort")}), kMiB},
                                 {b_.stack({script, importer, torch, importer, torch}), 2 * kMiB},
                                 {b_.stack({script, importer, torch, hook}), 4 * kMiB},
                                 {b_.stack({importer, torch, libc("qsort")}), 8 * kMiB}});
  const Job whole = job_of({update, update});
  const Job folded = load_job(paths_, {.fold_imports = true});
  EXPECT_EQ(folded.processes[1].host.stacks.size(), 3);
  EXPECT_EQ(text_of(folded), text_of(whole));
}

TEST_F(Questions, ABrokenBudgetOfRssNamesThePartThatNoStackOwns) {
  Update update = sample::update();
  update.processes[0].device_gaps.clear();
  update.processes[1].heap_gaps.clear();
  const Job before = job_of({update});
  update.run.kernel_peak_rss_bytes = update.processes[0].peak_rss_bytes += 100 * kMiB;
  update.processes[0].peak_snapshot->snapshot[capture::RssPart::heap_free] += 100 * kMiB;
  const Job after = job_of({update});
  std::ostringstream out;
  report::write_verdicts(out, after, {}, check_budgets(after, {.baseline = &before}), {});
  EXPECT_TRUE(contains(out.str(), "\n  +100 MiB freed but kept by glibc\nok")) << out.str();
}

TEST_F(Questions, FoldedStacksAreMergedByNameAndSummedOverCaptures) {
  const auto first = b_.stack({own("main", 1), own("f(int)", 2)});
  const auto second = b_.stack({own("main", 3), own("f(int)", 2)});
  const auto odd = b_.stack({own("main", 1), own("a;b\n", 2)});
  const Update update = holding({{first, 1}, {second, 2}, {odd, 4}, {StackId::empty, 8}});
  EXPECT_EQ(folded_of(job_of({update}), StackMetric::peak), "[unknown] 8\nmain;a,b\\n 4\nmain;f 3\n");
  EXPECT_EQ(folded_of(job_of({update, holding({{second, 10}})}), StackMetric::peak),
            "[unknown] 8\nmain;a,b\\n 4\nmain;f 13\n");
}

TEST_F(Questions, EveryViewOfAMetricHasTheSameTotal) {
  const Job job = job_of({sample::update(), sample::update("other")});
  for (const StackMetricInfo& metric : kStackMetrics) {
    const auto values = stack_values(Selection(job), metric.metric);
    const uint64_t total = total_of(values);
    ASSERT_GT(total, 0) << metric.name;
    EXPECT_EQ(leaders(job.stacks, {values}, 1).values_after(0)[0], total);
    for (const Detail detail : {Detail::all_frames, Detail::folded}) {
      const CallTree tree = pruned(call_tree(job.stacks, values, detail), 3);
      uint64_t selves = 0;
      for (const CallTree::Node& node : tree.nodes) selves += node.self;
      EXPECT_LE(tree.nodes.size(), 3);
      EXPECT_EQ(tree.nodes[0].total, total);
      EXPECT_EQ(selves, total);
    }
  }
}

TEST_F(Questions, BuiltInSuppressionsStopWhereTheRuntimeCallsBack) {
  const auto loader = b_.native("/lib64/ld-linux-x86-64.so.2", {});
  const Job job = job_of({holding({{b_.stack({own("main", 1), libc("puts"), libc("_IO_file_doallocate")}), 1},
                                   {b_.stack({own("main", 1), libc("dlopen"), loader}), 2},
                                   {b_.stack({loader, own("constructor()", 2)}), 4},
                                   {b_.stack({own("keep(int)", 3), libc("strdup")}), 8}})});
  const auto left = [&](const Suppressions& suppressions) {
    const Leaks leaks = find_leaks(job, job.processes[0], job.processes[0].host, suppressions);
    EXPECT_EQ(leaks.total_bytes + leaks.suppressed_bytes, 15);
    return leaks.total_bytes;
  };
  EXPECT_EQ(left({}), 12);
  EXPECT_EQ(left({.built_in = false}), 15);
  EXPECT_EQ(left({{"^keep$"}}), 4);
  EXPECT_EQ(left({{"keep(int)"}}), 4);
  EXPECT_EQ(left({{"app.cpp"}}), 0);
  EXPECT_EQ(left({{"libc.so"}}), 4);
}

TEST_F(Questions, ADiffTellsLinesApartUnlessTheyHaveMoved) {
  const auto at = [&](uint32_t line) { return b_.stack({own("load", line)}); };
  const Job before = job_of({holding({{at(10), 100}, {at(20), 5}})});
  const Job grown = job_of({holding({{at(10), 100}, {at(20), 50}})});
  const Job moved = job_of({holding({{at(11), 100}, {at(21), 5}})});
  const auto changes = diff(Selection(before), Selection(grown), StackMetric::peak).stacks;
  ASSERT_EQ(changes.size(), 1);
  EXPECT_EQ(changes[0].name, "load (app.cpp:20)");
  EXPECT_EQ(changes[0].delta(), 45);
  EXPECT_TRUE(diff(Selection(before), Selection(moved), StackMetric::peak).stacks.empty());

  const CallTree tree =
      compared_call_tree(moved.stacks, stack_values(Selection(moved), StackMetric::peak), grown.stacks,
                         stack_values(Selection(grown), StackMetric::peak), Detail::folded);
  ASSERT_EQ(tree.nodes.size(), 2);
  EXPECT_EQ(tree.nodes[1].old_total, 105);
  EXPECT_EQ(tree.nodes[1].total, 150);
}

TEST_F(Questions, ARuntimeIsExcusedOnlyWhatItKeepsOnce) {
  const auto buffer = libc("_IO_file_doallocate");
  const auto setenv = libc("setenv");
  const auto left = [&](const std::vector<capture::StackTotals>& stacks, uint64_t sample_bytes = 0) {
    Update update = b_.finish({{.host = {.stacks = stacks}}});
    update.run.sample_bytes = sample_bytes;
    const Job job = job_of({update});
    return find_leaks(job, job.processes[0], job.processes[0].host, {}).total_bytes;
  };
  const auto kept = [&](uint32_t line, base::FrameId keeper, uint64_t blocks, uint64_t bytes) {
    return capture::StackTotals{b_.stack({own("main", line), keeper}),
                                {.leaked_bytes = bytes, .leaked_blocks = blocks}};
  };
  EXPECT_EQ(left({kept(1, buffer, 3, 12 * kMiB)}), 0);
  EXPECT_EQ(left({kept(1, buffer, 3, 300), kept(2, buffer, 1, 7)}), 300);
  EXPECT_EQ(left({kept(1, setenv, 1, kMiB)}), 0);
  EXPECT_EQ(left({kept(1, setenv, 2, kMiB)}), kMiB);
  // Many callers share one allowance.
  std::vector<capture::StackTotals> spread;
  for (uint32_t line = 1; line <= 300; ++line) spread.push_back(kept(line, setenv, 1, 10));
  EXPECT_EQ(left(spread), (300 - 256) * 10);
  // One sample of a small block stands for thousands.
  EXPECT_EQ(left({kept(1, setenv, 20'000, kMiB / 2)}, kMiB / 2), 0);
  EXPECT_EQ(left({kept(1, setenv, 800'000, 20 * kMiB)}, kMiB / 2), 20 * kMiB);
}

TEST_F(Questions, ANameThatOnlyBeginsLikeTheSystemsIsTheUsers) {
  const auto role = [](const std::string& module, const std::string& file,
                       const char* directory = "/srv/job") {
    const capture::Location location{"load", file, 1};
    return make_symbol({}, &location, module, {directory}).role;
  };
  for (const char* module : {"/librispeech/prepare", "/usr/library/app", "/srv/libompl.so",
                             "/srv/python3_tools.so", "/srv/lib/python3tools/app"})
    EXPECT_EQ(role(module, "a.c"), Role::user) << module;
  for (const char* module : {"/lib/libz.so", "/lib64/libz.so", "/usr/libexec/tool", "/srv/libomp-a34b.so.5"})
    EXPECT_EQ(role(module, "a.c"), Role::library) << module;
  EXPECT_EQ(role("/env/libpython3.12.so.1.0", "a.c"), Role::interpreter);
  EXPECT_EQ(role("/opt/my.solver", ""), Role::user);
  EXPECT_EQ(role("/srv/job/a.so", ""), Role::user);
  EXPECT_EQ(role("/srv/job2/a.so", ""), Role::library);
  EXPECT_EQ(role("/srv/job/lib/a.so", ""), Role::library);
  EXPECT_EQ(role("/var/lib/ci/a.so", "", "/var/lib/ci"), Role::user);
}

TEST_F(Questions, RanksAreOrderedAndOnlyARealExcessStandsOut) {
  const auto stack = b_.stack({own("cache", 7)});
  std::vector<Update> ranks;
  for (const int rank : {2, 0, 1}) {
    ranks.push_back(holding({{stack, (100 + rank) * kMiB}}));
    ranks.back().run = {.host = rank == 2 ? "b" : "a", .rank = rank, .finished = true, .peak_pss_bytes = 10};
  }
  EXPECT_FALSE(compare_ranks(Selection(job_of(ranks)), {}).standout);
  ranks[2].processes = holding({{stack, 200 * kMiB}}).processes;
  const Job job = job_of(ranks);
  EXPECT_EQ(peak_pss_bytes(job), 20);
  EXPECT_EQ(findings(Selection(job), compare_ranks(Selection(job), {}), {}).at(0).evidence,
            "rank 1 stands out: peak requested is 200 MiB, against a median of 102 MiB. "
            "It has 98.0 MiB more from cache (app.cpp:7).");
}

TEST_F(Questions, CopiesWithinADeviceAreNotBlamedForItsTransfers) {
  const auto upload = b_.stack({own("upload", 1)});
  const auto shuffle = b_.stack({own("shuffle", 2)});
  const auto evidence = [&](uint64_t bytes_within) {
    Update update = holding({});
    update.processes[0].devices = {{.name = "gpu",
                                    .counters = {{"to_device_count", 1},
                                                 {"to_device_bytes", 100 * kMiB},
                                                 {"to_device_time", 1'000'000'000},
                                                 {"device_copy_bytes", bytes_within}},
                                    .stacks = {{.stack = upload, .transferred_bytes = 100 * kMiB},
                                               {.stack = shuffle, .transferred_bytes = bytes_within}},
                                    .kernels = {{"kernel", 1, 1000}}}};
    update.processes[0].named_heaps = {heap_for_last_device(update.processes[0].devices)};
    const Job job = job_of({update});
    return findings(Selection(job), compare_ranks(Selection(job), {}), {}).at(0).evidence;
  };
  EXPECT_TRUE(evidence(kMiB).ends_with("most is copied by upload (app.cpp:1)."));
  EXPECT_TRUE(evidence(500 * kMiB).ends_with(" computing."));
}

TEST_F(Questions, TheProcessTreeKeepsTheAncestorsOfTheLargest) {
  const auto child_of = [](uint32_t parent, uint64_t rss) {
    return Process{.parent = capture::ProcessId{parent}, .peak_rss_bytes = rss};
  };
  Process before_exec = child_of(0, 100);
  before_exec.forked = true;
  before_exec.ending = capture::Ending::replaced;
  const Job job = job_of({b_.finish({{}, before_exec, child_of(0, 5), child_of(1, 1), child_of(3, 9)})});
  std::string rows;
  for (const TreeRow& row : process_tree(Selection(job), 1)) {
    rows += std::string(row.depth, '>') + std::to_string(static_cast<int>(row.process->id));
  }
  EXPECT_EQ(rows, "0>3>>4");
}

TEST_F(Questions, AKillForLackOfMemoryComesFirst) {
  Update update = sample::update();
  update.processes[1].oom_killed = true;
  const std::string text = text_of(job_of({update}));
  // The worker began one second into the run.
  EXPECT_LT(text.find("Killed for lack of memory after 1.00 s, with at least 30.0 MiB resident. Its cgroup "
                      "allows 2.00 GiB."),
            text.find("Findings"));
  EXPECT_TRUE(contains(text, "Details are for python (pid 101)")) << text;
  EXPECT_TRUE(
      report::summary(update.run, update.processes, "my run.db")
          .starts_with(
              "memtally: python (pid 101) was killed for lack of memory; its cgroup allows 2.00 GiB\n"));
}

TEST_F(Questions, TheSummarySaysWhoGrowsIfThatIsNotTheLargestProcess) {
  Update update = sample::update();
  EXPECT_TRUE(contains(report::summary(update.run, update.processes, ""), " so far)\n"));
  update.processes[1].peak_rss_bytes = 2 * update.processes[0].peak_rss_bytes;
  EXPECT_TRUE(contains(report::summary(update.run, update.processes, ""), " so far) in python (pid 100)\n"));
}

TEST_F(Questions, EstimatesAreMarkedInEveryOutput) {
  Update update = sample::update();
  update.run.sample_bytes = 4096;
  const Job job = job_of({update});
  EXPECT_TRUE(contains(text_of(job), "peak RSS 260 MiB · peak requested ~148 MiB"));
  EXPECT_TRUE(folded_of(job, StackMetric::peak).starts_with("[estimated];"));
  EXPECT_FALSE(folded_of(job, StackMetric::device_peak).starts_with("[estimated];"));
  EXPECT_TRUE(contains(report::summary(update.run, update.processes, ""), "peak requested about 148 MiB"));
  std::ostringstream out;
  report::write_json(out, Selection(job), {}, 1);
  report::write_diff_text(out, diff(Selection(job), Selection(job), StackMetric::peak), {});
  report::write_verdicts(out, job, {}, check_budgets(job, {{{ProcessMetric::peak, 1}}}), {});
  for (const char* mark : {"\"estimated\": true", "~148 MiB", "an estimated 148 MiB"})
    EXPECT_TRUE(contains(out.str(), mark)) << mark;
}

TEST_F(Questions, ADamagedCaptureIsRefusedOrReportedWithoutHarm) {
  const Job intact = job_of({sample::update()});
  std::stringstream whole;
  whole << std::ifstream(paths_[0]).rdbuf();
  const std::string bytes = whole.str();
  // Most of the file is empty space and the text of the views.
  std::vector<size_t> places;
  for (size_t i = 0; i < bytes.size(); ++i) {
    if (bytes[i] != 0 && (bytes[i] < ' ' || i % 64 == 0) && bytes[i] != '\n') places.push_back(i);
  }
  std::mt19937 random(1);
  int refused = 0;
  constexpr int kRounds = 200;
  for (int round = 0; round < kRounds; ++round) {
    std::string damaged = bytes;
    for (int i = 0; i < 2; ++i) damaged[places[random() % places.size()]] = static_cast<char>(random());
    std::ofstream(paths_[0]) << damaged;
    try {
      const Job job = load_job(paths_, {.trace = true});
      std::ostringstream out;
      report::write_json(out, Selection(job), {}, 10);
      report::write_diff_text(out, diff(Selection(intact), Selection(job), StackMetric::peak), {});
      EXPECT_FALSE(contains(text_of(job) + folded_of(job, StackMetric::peak) + out.str(), "\x1b"));
    } catch (const capture::Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 0);
  EXPECT_LT(refused, kRounds);
}

}  // namespace
}  // namespace memtally::analysis
