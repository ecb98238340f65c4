#include <fcntl.h>
#include <fmt/ranges.h>
#include <gtest/gtest.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <fstream>
#include <map>
#include <random>
#include <sstream>
#include <thread>

#include "capture/sqlite/database.hpp"
#include "capture/sqlite/file_lock.hpp"
#include "capture/sqlite/layout.hpp"
#include "capture/sqlite/reader.hpp"
#include "capture/sqlite/schema.hpp"
#include "capture/sqlite/writer.hpp"
#include "sample_capture.hpp"
#include "scratch_directory.hpp"

namespace memtally::capture {
namespace {

namespace fs = std::filesystem;

template <class T>
std::string field_text(const T& field) {
  if constexpr (requires { field.has_value(); }) {
    return field ? field_text(*field) : "null";
  } else if constexpr (std::is_enum_v<T>) {
    return std::to_string(static_cast<int>(field));
  } else {
    return fmt::format("{}", field);
  }
}

/// Every stored field of a row and of the lists that it owns.
std::string dump(const auto& row) {
  std::string text;
  layout::for_each_column(row, [&](std::string_view name, const auto& field) {
    text += fmt::format("{}={} ", name, field_text(field));
  });
  layout::for_each_list(row, [&](std::string_view table, const auto& list) {
    for (const auto& owned : layout::rows_of(list)) text += fmt::format("\n{}: {}", table, dump(owned));
  });
  return text;
}

std::string contents(const fs::path& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path).rdbuf();
  return bytes.str();
}

/// Holds if `action` throws an Error that says `words`.
testing::AssertionResult fails_with(const std::string& words, const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    if (std::string_view(error.what()).find(words) != std::string_view::npos)
      return testing::AssertionSuccess();
    return testing::AssertionFailure() << error.what();
  }
  return testing::AssertionFailure() << "it did not fail";
}

/// Runs `action` in a child that ends without any cleaning up, and returns its result.
int in_child(const std::function<int()>& action) {
  const pid_t child = fork();
  if (child == 0) _exit(action());
  int status = 0;
  waitpid(child, &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

class CaptureFile : public testing::Test {
 protected:
  void write_sample() { Writer(path_, true).commit(sample_); }
  void run_sql(const std::string& sql) { Database(path_, SQLITE_OPEN_READWRITE).execute(sql); }
  testing::AssertionResult is_refused(const std::string& words) {
    return fails_with(words, [&] { read(path_); });
  }

  /// The sample before its first process had ended.
  Update running() const {
    Update update = sample_;
    update.processes[0].ending = Ending::running;
    return update;
  }

  /// A later commit, in which the first process has made `count` allocations and the run has lasted as long.
  Update later(uint64_t count) const {
    Update update{.run = sample_.run, .processes = {sample_.processes[0]}};
    update.run.duration_ns = update.processes[0].host.totals.allocations = count;
    update.processes[0].host.stacks.clear();
    return update;
  }

  /// Names and contents, except for the index of the log, which readers share.
  std::map<std::string, std::string> files() const {
    std::map<std::string, std::string> all;
    for (const auto& entry : fs::directory_iterator(scratch_ / "")) {
      all[entry.path()] = entry.path().string().ends_with("-shm") ? "" : contents(entry.path());
    }
    return all;
  }

  ScratchDirectory scratch_;
  const std::string path_ = scratch_ / "a ?#%41 name.db";
  const Update sample_ = sample::update();
};

TEST_F(CaptureFile, GivesBackWhatWasWritten) {
  Update update = sample::update(std::string("nul\0 \xff'\n", 8));
  update.run.stop_reason = "memtally ran out of memory";
  Writer(path_, false).commit(update);
  const Capture capture = read(path_);

  EXPECT_EQ(dump(capture.run), dump(update.run));
  ASSERT_EQ(capture.processes.size(), 2);
  for (size_t i = 0; i < 2; ++i) {
    EXPECT_EQ(dump(capture.processes[i]), dump(update.processes[i]));
    ASSERT_EQ(capture.processes[i].host.stacks.size(), update.processes[i].host.stacks.size());
    EXPECT_EQ(capture.processes[i].host.stacks[0].totals, update.processes[i].host.stacks[0].totals);
  }
  ASSERT_EQ(capture.frames.size(), update.frames.size());
  for (const auto& [id, frame] : update.frames) {
    const Frame& found = capture.frames[index_of(id)];
    EXPECT_EQ(std::tie(found.kind, found.module, found.offset),
              std::tie(frame.kind, frame.module, frame.offset));
    ASSERT_EQ(found.locations.size(), frame.locations.size());
    for (size_t i = 0; i < frame.locations.size(); ++i) {
      const Location& a = found.locations[i];
      const Location& b = frame.locations[i];
      EXPECT_EQ(std::tie(a.function, a.file, a.line), std::tie(b.function, b.file, b.line));
    }
  }
  EXPECT_TRUE(read(path_, {.trace = false}).processes[0].trace.spans.empty());
}

TEST_F(CaptureFile, WhatFormat1LacksReadsAsNotRecorded) {
  const Capture old = read(MEMTALLY_FIXTURES "/format-1.db");
  Update expected = sample_;
  expected.run.kernel_peak_rss_bytes = expected.run.peak_pss_bound_bytes = std::nullopt;
  expected.run.cgroup.reset();
  expected.processes[0].named_heaps.resize(1);
  expected.processes[0].looks = {};
  expected.processes[0].roles.clear();
  expected.processes[0].gpus.clear();
  expected.processes[1].peak_rss_is_final = true;
  expected.processes[1].heap_gaps.clear();

  EXPECT_EQ(old.format, 1);
  EXPECT_FALSE(old.processes.at(0).named_heaps.at(0).has_history);
  EXPECT_EQ(dump(old.run), dump(expected.run));
  ASSERT_EQ(old.processes.size(), 2);
  for (size_t i = 0; i < 2; ++i) EXPECT_EQ(dump(old.processes[i]), dump(expected.processes[i]));
}

TEST_F(CaptureFile, KeepsEverySpanAsTheListGrowsAndShrinks) {
  const auto fields = [](const Span& s) {
    return std::tie(s.kind, s.name, s.begin_ns, s.duration_ns, s.device, s.track, s.bytes);
  };
  std::mt19937_64 random(1);
  Writer writer(path_, false);
  writer.commit(running());
  for (const size_t count : {1000, 256, 257, 0, 1}) {
    Update update = later(1);
    update.processes[0].ending = Ending::running;
    std::vector<Span>& spans = update.processes[0].trace.spans = {};
    int64_t total_ns = 0;
    while (spans.size() < count) {
      spans.push_back({static_cast<Span::Kind>(random() % 6), fmt::format("],[\"\xff{}", random() % 9),
                       random(), random() % 1000, 0, random(), random()});
      total_ns += static_cast<int64_t>(spans.back().duration_ns);
    }
    writer.commit(update);
    EXPECT_TRUE(std::ranges::equal(read(path_).processes[0].trace.spans, spans, {}, fields, fields)) << count;
    EXPECT_EQ(Database(path_, SQLITE_OPEN_READONLY)
                  .integer("SELECT sum(duration_ns) FROM spans WHERE name LIKE '],[%'"),
              total_ns);
  }
}

TEST_F(CaptureFile, LetsGoOfTheFileThatItReplaced) {
  const auto open_files = [] { return std::distance(fs::directory_iterator("/proc/self/fd"), {}); };
  const auto count_while_writing = [&] {
    Writer writer(path_, true);
    writer.commit(sample_);
    return open_files();
  };
  const auto without_old_file = count_while_writing();
  EXPECT_EQ(count_while_writing(), without_old_file);
}

TEST_F(CaptureFile, KeepsRandomTreesOverManyCommits) {
  std::mt19937 random(1);
  std::vector<base::StackNode> nodes(1);
  Writer writer(path_, false);
  for (int commit = 0; commit < 10; ++commit) {
    Update update{.frames = sample_.frames, .first_node = static_cast<StackId>(nodes.size())};
    update.modules = sample_.modules;
    for (size_t left = random() % 3000; left > 0; --left) {
      const bool branches = commit % 2 == 0 && random() % 5 == 0;
      nodes.push_back({static_cast<StackId>(branches ? random() % nodes.size() : nodes.size() - 1),
                       static_cast<FrameId>(random() % sample_.frames.size())});
      update.nodes.push_back(nodes.back());
    }
    writer.commit(update);
  }
  writer.close();
  EXPECT_TRUE(std::ranges::equal(read(path_).nodes, nodes, [](const auto& a, const auto& b) {
    return a.parent == b.parent && a.frame == b.frame;
  }));
}

TEST_F(CaptureFile, HoldsTheLatestFiguresOfEachStack) {
  std::mt19937 random(1);
  Writer writer(path_, false);
  writer.commit(running());
  std::map<StackId, HeapTotals> totals;
  for (const auto& [stack, first] : sample_.processes[0].host.stacks) totals[stack] = first;
  for (int commit = 0; commit < 60; ++commit) {
    Update update = later(commit);
    Process& process = update.processes[0];
    process.ending = Ending::running;
    std::vector<ResidentStack> resident;
    for (uint32_t id = 7; id > 0; --id) {
      if (random() % 3 != 0) resident.push_back({StackId{id}, 10, random() % 2});
      // Now and then nearly every stack is emptied.
      const bool is_emptying = commit % 5 == 4;
      if (random() % (is_emptying ? 8 : 3) == 0) continue;
      const uint64_t blocks = is_emptying ? 0 : random() % 3;
      totals[StackId{id}] = {
          .allocations = 2 + random() % 2, .leaked_bytes = blocks * (random() % 2), .leaked_blocks = blocks};
      process.host.stacks.push_back({StackId{id}, totals[StackId{id}]});
    }
    if (commit % 3 != 0) std::ranges::reverse(process.host.stacks);
    process.peak_snapshot->stacks = resident;
    writer.commit(update);

    const Process found = read(path_).processes[0];
    std::ranges::reverse(resident);
    ASSERT_EQ(found.peak_snapshot->stacks, resident) << "after commit " << commit;
    std::map<StackId, HeapTotals> found_totals;
    for (const auto& [stack, each] : found.host.stacks) found_totals[stack] = each;
    ASSERT_EQ(found_totals, totals) << "after commit " << commit;
  }
}

TEST_F(CaptureFile, ALaterCommitReplacesListsAndAddsToStacks) {
  Writer writer(path_, false);
  writer.commit(running());
  Update update = later(7);
  Process& process = update.processes[0];
  process.timeline[1].rss_bytes = 1;
  process.steps.resize(2);
  process.peak_snapshot.reset();
  process.counters.erase(process.counters.begin());
  process.host.stacks = {{sample_.processes[0].host.stacks[1].stack, {.allocations = 9}}};
  update.frames = {{FrameId{7}, {.module = ModuleId{1}, .locations = {{"named at last"}}}}};
  writer.commit(update);
  writer.close();

  const Capture capture = read(path_);
  EXPECT_EQ(dump(capture.processes[0]), dump(process));
  EXPECT_EQ(dump(capture.processes[1]), dump(sample_.processes[1]));
  ASSERT_EQ(capture.processes[0].host.stacks.size(), 3);
  EXPECT_EQ(capture.processes[0].host.stacks[1].totals.allocations, 9);
  EXPECT_EQ(capture.frames[7].locations.at(0).function, "named at last");
  EXPECT_EQ(Database(path_, SQLITE_OPEN_READONLY).integer("SELECT count(*) FROM resident_files"), 0);
}

TEST_F(CaptureFile, EndsAsOnePrivateFileThatReadingLeavesAlone) {
  write_sample();
  const auto before = files();
  EXPECT_EQ(before.size(), 1);
  EXPECT_EQ(fs::status(path_).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  EXPECT_EQ(contents(path_)[18], 1) << "it still expects a log";
  read(path_);
  EXPECT_EQ(files(), before);
}

TEST_F(CaptureFile, OpensBeforeItsFirstCommit) {
  const Writer writer(path_, false);
  EXPECT_FALSE(read(path_).run.finished);
}

TEST_F(CaptureFile, ItsDescriptorsAreClosedOnExec) {
  Writer writer(path_, false);
  writer.commit(sample_);
  int found = 0;
  for (const auto& entry : fs::directory_iterator("/proc/self/fd")) {
    if (!fs::read_symlink(entry).string().starts_with(fs::canonical(path_).string())) continue;
    EXPECT_EQ(fcntl(std::stoi(entry.path().filename()), F_GETFD), FD_CLOEXEC);
    ++found;
  }
  EXPECT_GE(found, 2);
}

TEST_F(CaptureFile, IsReplacedOnlyByForceAndNeverWhileItIsWritten) {
  Writer writer(path_, false);
  EXPECT_TRUE(is_being_written(path_));
  EXPECT_TRUE(fails_with("another memtally run", [&] { Writer(path_, true).close(); }));
  writer.close();
  EXPECT_FALSE(is_being_written(path_));
  EXPECT_TRUE(fails_with("--force", [&] { Writer(path_, false).close(); }));
  EXPECT_TRUE(fails_with("a directory", [&] { Writer(scratch_ / "", true).close(); }));
  EXPECT_TRUE(fails_with("No such file", [&] { Writer(scratch_ / "missing/a.db", true).close(); }));
  write_sample();
  EXPECT_EQ(read(path_).processes.size(), 2);
}

TEST_F(CaptureFile, AReaderSeesWholeCommitsOnly) {
  Writer writer(path_, false);
  writer.commit(sample_);
  writer.commit(later(0));
  std::atomic<bool> done = false;
  std::thread committer([&] {
    for (uint64_t count = 1; !done; ++count) writer.commit(later(count));
  });
  for (int i = 0; i < 20; ++i) {
    const Capture capture = read(path_);
    EXPECT_EQ(capture.processes[0].host.totals.allocations, capture.run.duration_ns);
  }
  done = true;
  committer.join();
}

TEST_F(CaptureFile, OpensAfterAKillWithOrWithoutItsJournals) {
  in_child([&]() -> int {
    Writer writer(path_, false);
    writer.commit(sample_);
    writer.commit(later(5));
    return raise(SIGKILL);
  });
  EXPECT_FALSE(is_being_written(path_));
  for (const char* lost : {"-nothing", "-shm", "-wal"}) {
    fs::remove(path_ + lost);
    const auto before = files();
    EXPECT_EQ(read(path_).run.duration_ns, 5) << lost;
    EXPECT_EQ(files(), before) << lost;
  }
}

TEST_F(CaptureFile, AStaleLogIsNotPlayedIntoANewCapture) {
  in_child([&]() -> int {
    Writer writer(path_, false);
    writer.commit(sample_);
    return raise(SIGKILL);
  });
  fs::remove(path_);
  Writer(path_, false).close();
  EXPECT_TRUE(read(path_).processes.empty());
  EXPECT_EQ(files().size(), 1);
}

// On a network file system, captures have a rollback journal.
TEST_F(CaptureFile, AHalfWrittenCommitIsRolledBackInACopy) {
  write_sample();
  in_child([&]() -> int {
    Database database(path_, SQLITE_OPEN_READWRITE);
    database.execute("PRAGMA synchronous = OFF; BEGIN; UPDATE raw_run SET duration_ns = 1");
    sqlite3_db_cacheflush(database.get());
    return raise(SIGKILL);
  });
  const auto before = files();
  ASSERT_EQ(before.size(), 2);
  EXPECT_EQ(read(path_).run.duration_ns, sample_.run.duration_ns);
  EXPECT_EQ(files(), before);
}

TEST_F(CaptureFile, AFullDiskLeavesTheLastCommit) {
  const int commits = in_child([&] {
    const rlimit limit{400'000, 400'000};
    std::signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &limit);
    Writer writer(path_, false);
    writer.commit(sample_);
    for (int count = 1; count < 100; ++count) {
      Update update = later(count);
      update.processes[0].timeline.resize(2000 * static_cast<size_t>(count));
      if (fails_with("free some space", [&] { writer.commit(update); })) {
        return fails_with("free some space", [&] { writer.commit(later(1)); }) ? count - 1 : 0;
      }
    }
    return 0;
  });
  ASSERT_GT(commits, 0);
  EXPECT_EQ(files().size(), 1);
  EXPECT_EQ(read(path_).processes[0].timeline.size(), 2000 * commits);
}

TEST_F(CaptureFile, SaysWhatIsWrongWithAFile) {
  EXPECT_TRUE(is_refused("does not exist"));
  EXPECT_TRUE(fails_with("is a directory", [&] { read(scratch_ / ""); }));
  std::ofstream(path_).flush();
  EXPECT_TRUE(is_refused("is empty"));
  run_sql("CREATE TABLE other(a)");
  EXPECT_TRUE(is_refused("not a memtally capture"));
  std::ofstream(path_) << "some text";
  EXPECT_TRUE(is_refused("not a memtally capture"));

  write_sample();
  run_sql(fmt::format("PRAGMA user_version = {}", kFormatVersion + 1));
  EXPECT_TRUE(is_refused("newer memtally"));
  write_sample();
  for (const uintmax_t size : {fs::file_size(path_) - 1, uintmax_t{4096}, uintmax_t{50}}) {
    fs::resize_file(path_, size);
    EXPECT_TRUE(is_refused("is truncated"));
  }
}

TEST_F(CaptureFile, RefusesIdsThatLeadNowhere) {
  for (const char* damage : {"UPDATE raw_chain SET parent = first_node",
                             "UPDATE raw_chain SET frames = '[999]'",
                             "UPDATE raw_chain SET frames = '[1,'",
                             "DELETE FROM raw_frame WHERE id = 2",
                             "UPDATE raw_frame SET module = 99",
                             "UPDATE raw_frame SET kind = 9",
                             "UPDATE raw_location SET file = -1",
                             "UPDATE raw_pool SET stack = 999",
                             "UPDATE raw_device_stack SET stack = 999",
                             "UPDATE raw_stack_total SET stack = stack + 999",
                             "DELETE FROM raw_stack_total",
                             "UPDATE raw_process SET parent = process",
                             "UPDATE raw_process SET ending = 9",
                             "DELETE FROM raw_process WHERE process = 0",
                             "UPDATE raw_span_block SET spans = '[[2,0,0,0,1,0,0]]'",
                             "UPDATE raw_span_block SET spans = '[[0,999,0,0,0,0,0]]'",
                             "UPDATE raw_span_block SET spans = '[[0,0]]'",
                             "UPDATE raw_span_block SET spans = '[[0,0,0,0,0,0,0]'",
                             "UPDATE raw_span_block SET spans = ''",
                             "UPDATE raw_resident_file SET part = 10",
                             "DELETE FROM raw_step WHERE position = 1",
                             "PRAGMA user_version = 0",
                             "DROP TABLE raw_heap_gap",
                             "DROP TABLE raw_kernel"}) {
    write_sample();
    run_sql(damage);
    EXPECT_TRUE(is_refused("is damaged")) << damage;
  }
}

}  // namespace
}  // namespace memtally::capture
