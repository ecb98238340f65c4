#include "memtally/buffer_log.hpp"

#include <unistd.h>

#include <random>
#include <set>

#include "library/buffers/id_set.hpp"
#include "memtally/instrument.hpp"
#include "support.hpp"

using memtally::BufferEntry;
using memtally::BufferLog;
using Ids = std::vector<uint64_t>;

[[gnu::noinline]] uint64_t make_weights(BufferLog& log) { return log.create({.bytes = 64}); }
[[gnu::noinline]] memtally::TrackedBuffer track_weights(BufferLog& log) { return {log, {.bytes = 64}}; }

namespace {

using Anomaly = memtally::BufferAnomaly::Kind;

class Log : public testing::Test {
 protected:
  Log() { log_.enable(); }

  static Ids ids_of(const memtally::BufferList& list) {
    Ids ids;
    for (const BufferEntry& entry : list.entries) ids.push_back(entry.id);
    return ids;
  }

  std::vector<Anomaly> anomalies() const {
    std::vector<Anomaly> kinds;
    for (const auto& anomaly : log_.anomalies()) kinds.push_back(anomaly.kind);
    return kinds;
  }

  uint64_t now_ns_ = 0;
  BufferLog log_{memtally::Clock([this] { return now_ns_; })};
};

BufferEntry full_entry() {
  return {{1, "a \"b\"\n\\ \xff", "f16", 6, 12, {2, -3}, 4, "gpu0", {8, 9}, 5, {3, 1}, "dense"},
          "pinned",
          memtally::Stack{{"main", "a.c", 3}, {"", "/lib/z.so", 0, 16}},
          77,
          UINT64_MAX,
          13};
}

TEST_F(Log, IsOffUntilEnabled) {
  BufferLog log;
  const uint64_t early = log.create({.bytes = 1});
  EXPECT_TRUE(log.history().empty());
  log.enable();
  EXPECT_NE(log.create({.bytes = 2}), early);
  EXPECT_EQ(log.alive().bytes, 2);
}

TEST_F(Log, AnEntryHasItsCallersStackThreadAndTime) {
  now_ns_ = 42;
  make_weights(log_);
  const BufferEntry entry = log_.history().at(0);
  EXPECT_EQ(entry.status, "created");
  EXPECT_EQ(innermost_of(entry.stack), "make_weights");
  EXPECT_EQ(entry.thread, gettid());
  EXPECT_EQ(entry.timestamp_ns, 42);
  EXPECT_EQ(entry.sequence, 1);
}

TEST_F(Log, EarlierEntriesKeepTheirReferences) {
  const uint64_t id = log_.create({.references = {9, 7, 9}});
  log_.add_reference(id, 8);
  log_.annotate(id, "shared");
  log_.remove_reference(id, 7);
  EXPECT_EQ(log_.references(id), (Ids{8, 9}));
  EXPECT_EQ(log_.history().at(0).references, (Ids{7, 9}));
  EXPECT_EQ(log_.history().at(1).references, (Ids{7, 8, 9}));
}

TEST_F(Log, ListsAliveAndDestroyedInSequenceOrder) {
  for (const uint64_t id : {30, 10, 20, 5}) log_.create({.id = id, .bytes = id});
  log_.destroy(20);
  log_.destroy(10);
  EXPECT_EQ(log_.create({.bytes = 1}), 31);
  log_.create({.bytes = 1000, .device = "gpu0"});
  EXPECT_EQ(ids_of(log_.alive()), (Ids{30, 5, 31, 32}));
  EXPECT_EQ(log_.alive().count, 4);
  EXPECT_EQ(log_.alive().bytes, 36);
  EXPECT_EQ(log_.alive().device_bytes.at("gpu0"), 1000);
  EXPECT_EQ(ids_of(log_.destroyed()), (Ids{20, 10}));
  EXPECT_EQ(log_.destroyed().bytes, 30);
  EXPECT_EQ(log_.peak_bytes(), 65);
  EXPECT_EQ(log_.peak_bytes("gpu0"), 1000);
  EXPECT_EQ(ids_of(log_.alive_at_peak()), (Ids{30, 10, 20, 5, 32}));
}

TEST_F(Log, OnlyADestructionDestroys) {
  const uint64_t id = log_.create({});
  log_.annotate(id, "moved");
  EXPECT_FALSE(log_.is_destroyed(id));
  EXPECT_OUTCOME(log_.annotate(id, "destroyed"), "invalid_name");
  log_.destroy(id);
  log_.annotate(id, "remembered");
  EXPECT_TRUE(log_.is_destroyed(id));
  EXPECT_EQ(log_.history().size(), 4);
  EXPECT_OUTCOME(log_.is_destroyed(99), "unknown_buffer");
}

TEST_F(Log, OnlyADestructionWithReferencesIsAnAnomalyThatTakesEffect) {
  log_.create({.id = 1, .bytes = 10, .references = {7}});
  log_.create({.id = 1, .bytes = 500});
  log_.destroy(2);
  EXPECT_EQ(log_.alive().bytes, 10);
  log_.destroy(1);
  log_.destroy(1);
  log_.create({.id = 1, .bytes = 500});
  EXPECT_EQ(anomalies(), (std::vector{Anomaly::created_twice, Anomaly::unknown_id, Anomaly::still_referenced,
                                      Anomaly::destroyed_twice, Anomaly::created_twice}));
  EXPECT_EQ(log_.anomaly_count(), 5);
  EXPECT_EQ(log_.alive().count, 0);
  EXPECT_EQ(log_.destroyed().count, 1);
  EXPECT_EQ(log_.peak_bytes(), 10);
}

TEST_F(Log, AViewAddsNoBytesAndRefersToItsBuffer) {
  const uint64_t buffer = log_.create({.bytes = 24, .device = "gpu0", .strides = {1}, .array_kind = "dense"});
  const uint64_t view = log_.create({.bytes = 24, .shape = {3, 2}, .view_of = buffer, .strides = {1, 3}});
  EXPECT_EQ(log_.alive().device_bytes.at("gpu0"), 24);
  EXPECT_EQ(log_.references(buffer), Ids{view});
  EXPECT_TRUE(log_.history()[0].strides.empty() && log_.history()[0].array_kind.empty());
  EXPECT_EQ(log_.history()[1].strides, (std::vector<int64_t>{1, 3}));
  EXPECT_EQ(log_.history()[1].device, "gpu0");
  log_.destroy(view);
  log_.destroy(buffer);
  EXPECT_EQ(log_.anomaly_count(), 0);
  EXPECT_EQ(log_.destroyed().device_bytes.at("gpu0"), 24);
}

TEST_F(Log, APoolTellsReservedFromUsedAndEndsItsBuffers) {
  const uint64_t pool = log_.create_pool({.name = "arena", .bytes = 1000});
  const uint64_t kept = log_.create({.bytes = 100, .pool = pool});
  log_.create({.bytes = 100, .pool = pool, .view_of = kept});
  log_.destroy(log_.create({.bytes = 300, .pool = pool}));
  const auto usage = log_.pools().at(0);
  EXPECT_EQ((Ids{usage.bytes, usage.used_bytes, usage.peak_used_bytes}), (Ids{1000, 100, 400}));
  EXPECT_EQ(log_.alive().bytes, 100);
  log_.destroy_pool(pool);
  EXPECT_EQ(log_.alive().count + log_.pools().size() + log_.anomaly_count(), 0);
}

TEST_F(Log, ACapDropsTheOldestAndLeavesTotalsExact) {
  log_.set_max_history(3);
  const uint64_t kept = log_.create({.bytes = 7});
  for (int i = 0; i < 10; ++i) log_.destroy(log_.create({.bytes = 10}));
  EXPECT_EQ(log_.history().size(), 3);
  EXPECT_EQ(log_.history().front().sequence, 19);
  EXPECT_EQ(log_.dropped_entries(), 18);
  EXPECT_EQ(ids_of(log_.alive()), Ids{kept});
  EXPECT_EQ(log_.destroyed().count, 10);
  EXPECT_EQ(log_.destroyed().bytes, 100);
  EXPECT_TRUE(log_.is_destroyed(kept + 1));
  for (int i = 0; i < 5; ++i) log_.destroy(kept + 1);
  EXPECT_EQ(anomalies(), std::vector(3, Anomaly::destroyed_twice));
  EXPECT_EQ(log_.anomaly_count(), 5);
}

TEST_F(Log, TheLeakReportWeighsCreationStacksByBytes) {
  const uint64_t leaked = log_.create({.bytes = 30}, stack_of("main>load>alloc"));
  log_.create({.bytes = 12}, stack_of("main>load>alloc"));
  log_.create({.bytes = 30, .view_of = leaked}, stack_of("main>slice"));
  log_.create({.bytes = 5, .device = "gpu0"}, stack_of("main"));
  log_.destroy(log_.create({.bytes = 99}, stack_of("main>freed")));
  EXPECT_EQ(log_.leak_report({"alloc"}).render(true),
            "main  [42 bytes, 2 calls]\n   load  [42 bytes, 2 calls]\n"
            "[on gpu0]  [5 bytes, 1 call]\n   main  [5 bytes, 1 call]\n");
}

TEST_F(Log, TrackedBuffersAndPoolsEndOnceHoweverTheyMove) {
  {
    const memtally::TrackedPool pool(log_, {.bytes = 100});
    std::vector<memtally::TrackedBuffer> buffers;
    buffers.reserve(3);
    for (int i = 0; i < 3; ++i) buffers.push_back(track_weights(log_));
    buffers[0] = memtally::TrackedBuffer(log_, {.bytes = 1, .pool = pool.id()});
    EXPECT_EQ(log_.alive().bytes, 129);
    EXPECT_EQ(log_.pools().at(0).used_bytes, 1);
    EXPECT_EQ(innermost_of(log_.alive().entries[0].stack), "track_weights");
  }
  EXPECT_EQ(log_.destroyed().count, 4);
  EXPECT_EQ(log_.anomaly_count() + log_.pools().size(), 0);
}

TEST(BufferEntry, EveryFieldCountsInEqualityHashAndText) {
  const std::vector<void (*)(BufferEntry&)> changes = {[](auto& e) { ++e.id; },
                                                       [](auto& e) { e.name = ""; },
                                                       [](auto& e) { e.data_type = ""; },
                                                       [](auto& e) { ++e.length; },
                                                       [](auto& e) { ++e.bytes; },
                                                       [](auto& e) { e.shape.clear(); },
                                                       [](auto& e) { ++e.pool; },
                                                       [](auto& e) { e.device = ""; },
                                                       [](auto& e) { e.references.clear(); },
                                                       [](auto& e) { ++e.view_of; },
                                                       [](auto& e) { e.strides.clear(); },
                                                       [](auto& e) { e.array_kind = ""; },
                                                       [](auto& e) { e.status = ""; },
                                                       [](auto& e) { e.stack = {}; },
                                                       [](auto& e) { ++e.thread; },
                                                       [](auto& e) { --e.timestamp_ns; },
                                                       [](auto& e) { ++e.sequence; }};
  const std::hash<BufferEntry> hash;
  EXPECT_EQ(full_entry(), full_entry());
  EXPECT_EQ(hash(full_entry()), hash(full_entry()));
  for (const auto change : changes) {
    BufferEntry changed = full_entry();
    change(changed);
    EXPECT_NE(changed, full_entry());
    EXPECT_NE(hash(changed), hash(full_entry()));
    EXPECT_NE(to_string(changed), to_string(full_entry()));
  }
}

TEST_F(Log, EntriesSurviveASaveAndLoad) {
  make_weights(log_);
  const std::vector<BufferEntry> entries = {full_entry(), {}, log_.history().at(0)};
  EXPECT_EQ(memtally::load_entries(memtally::save_entries(entries)), entries);
}

TEST(BufferEntry, TheFirstSavedFormStaysReadableAsEditorsLeaveIt) {
  const auto entries = memtally::load_entries(
      "\xEF\xBB\xBFmemtally-buffer-entries-1 1\r\n\r\n"
      R"(3 "created" 1 "w" "f32" 6 24 2 2 3 0 "" 0 0 0 "" 77 5 1 "main" "a.c" 3 0)"
      "\r\nend\r\n");
  const BufferEntry expected{
      {1, "w", "f32", 6, 24, {2, 3}}, "created", memtally::Stack{{"main", "a.c", 3}}, 77, 5, 3};
  EXPECT_EQ(entries, std::vector{expected});
}

TEST(BufferEntry, ATextThatIsCutShortIsRefused) {
  const std::string text = memtally::save_entries(std::vector{full_entry()});
  for (size_t size = 0; size < text.size() - 1; ++size)
    ASSERT_EQ(outcome_of([&] { memtally::load_entries(text.substr(0, size)); }), "malformed") << size;
}

TEST(IdSet, AgreesWithAPlainSet) {
  memtally::library::IdSet runs;
  std::set<uint64_t> plain;
  std::mt19937 random(1);
  for (int i = 0; i < 300; ++i) {
    const uint64_t id = uint64_t{random() % 64} - 32;
    ASSERT_EQ(runs.contains(id), plain.contains(id));
    if (plain.insert(id).second) runs.insert(id);
  }
}

}  // namespace
