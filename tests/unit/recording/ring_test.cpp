#include <gmock/gmock.h>

#include <thread>

#include "wire/process_events.hpp"
#include "wire/ring_reader.hpp"
#include "wire/ring_writer.hpp"

namespace memtally::wire {
namespace {

using testing::ElementsAre;

class Ring : public testing::Test {
 public:
  void on_record(const Record& record) { records.push_back(record); }
  void on_message(const Message& message) { texts.emplace_back(decode<Argument>(message.words).text); }
  static size_t thread_count() { return 1; }

 protected:
  struct Memory {
    RingHeader header;
    std::array<Slot, kFewestSlots> slots;
  };

  Ring() { pthread_mutex_lock(&job.collector_alive); }
  ~Ring() override { pthread_mutex_unlock(&job.collector_alive); }

  bool write(uint64_t address, uint32_t thread = 0) {
    return writer.write(SlotKind::allocate, ThreadIndex{thread}, address);
  }
  void write_text(std::string_view text) {
    with_encoded(Argument{text}, [&](Words words) {
      writer.write_message(Argument::kKind, {}, kNoStack, words.size(), [&](auto put) {
        for (const uint64_t word : words) put(word);
      });
    });
  }
  void claim_and_die() { memory->header.head.fetch_add(1); }
  std::vector<uint64_t> addresses() const {
    std::vector<uint64_t> found(records.size());
    std::ranges::transform(records, found.begin(), &Record::address);
    return found;
  }

  std::unique_ptr<Memory> memory = std::make_unique<Memory>();
  JobPage job{};
  RingWriter writer{&memory->header, kFewestSlots, &job};
  RingReader reader{&memory->header, kFewestSlots};
  std::vector<Record> records;
  std::vector<std::string> texts;
};

TEST_F(Ring, WritersWaitWhenItIsFullAndEachKeepsItsOrder) {
  constexpr uint32_t kThreads = 4;
  constexpr uint64_t kEach = 5 * kFewestSlots;
  std::vector<std::jthread> writers;
  for (uint32_t thread = 0; thread < kThreads; ++thread) {
    writers.emplace_back([this, thread] {
      for (uint64_t i = 0; i < kEach; ++i) write(i, thread);
    });
  }
  while (records.size() < kThreads * kEach) reader.drain(*this);

  std::array<uint64_t, kThreads> expected{};
  for (const Record& record : records)
    ASSERT_EQ(record.address, expected[static_cast<size_t>(record.thread)]++);
  EXPECT_EQ(reader.lost_records(), 0);
}

TEST_F(Ring, MessagesOfEveryLengthCrossTheEnd) {
  for (size_t length = 0; length < 700; ++length) {
    const std::string text(length, static_cast<char>('a' + length % 26));
    write_text(text);
    reader.drain(*this);
    ASSERT_EQ(texts.back(), text);
  }
}

TEST_F(Ring, AStrayWriteDoesNotFreeWritersFromWaitingForGood) {
  reader.header().free_until = UINT64_MAX;
  reader.drain(*this);
  EXPECT_FALSE(writer.has_room(kMostSlots + 1));
}

TEST_F(Ring, ATextPastTheLimitIsCutVisibly) {
  write_text(std::string(kMaxTextBytes + 1, 'x'));
  reader.drain(*this);
  EXPECT_THAT(texts,
              ElementsAre(testing::AllOf(testing::SizeIs(kMaxTextBytes), testing::EndsWith("x[...]"))));
}

TEST_F(Ring, AWriterKilledBeforeFillingItsSlotHidesNothing) {
  write(1);
  claim_and_die();
  write(2);
  reader.drain(*this);
  EXPECT_THAT(addresses(), ElementsAre(1));
  reader.drain_remains(*this);
  EXPECT_THAT(addresses(), ElementsAre(1, 2));
  EXPECT_EQ(reader.lost_records(), 0);
}

TEST_F(Ring, MoreUnfilledSlotsThanWritersCountAsLost) {
  for (uint64_t address = 1; address <= 3; ++address) {
    claim_and_die();
    write(address);
  }
  reader.drain_remains(*this);
  EXPECT_THAT(addresses(), ElementsAre(1, 2, 3));
  EXPECT_EQ(reader.lost_records(), 3);
}

TEST_F(Ring, AnOverwrittenRecordCountsAsLost) {
  for (uint64_t address = 1; address <= 3; ++address) write(address);
  memory->slots[1].header = 0xdeadbeefdeadbeef;
  reader.drain(*this);
  EXPECT_THAT(addresses(), ElementsAre(1, 3));
  EXPECT_EQ(reader.lost_records(), 1);
}

TEST_F(Ring, OneRequestSkipsEverySlotThatIsOverdue) {
  for (uint64_t address = 1; address <= 3; ++address) {
    claim_and_die();
    write(address);
  }
  memory->header.skip_request = stamp_of(0);
  reader.drain(*this);
  EXPECT_THAT(addresses(), ElementsAre(1, 2, 3));
  EXPECT_EQ(reader.lost_records(), 3);
}

TEST_F(Ring, AnOverwrittenHeadClosesIt) {
  memory->header.head = uint64_t{1} << 50;
  reader.drain(*this);
  EXPECT_TRUE(reader.is_closed());
  EXPECT_GT(reader.lost_records(), 0);
  EXPECT_FALSE(write(1));
}

TEST_F(Ring, AWriterGivesUpOnceTheCollectorIsGone) {
  pthread_mutex_unlock(&job.collector_alive);
  size_t written = 0;
  while (write(1)) ++written;
  EXPECT_EQ(written, kFewestSlots);
  pthread_mutex_lock(&job.collector_alive);
}

}  // namespace
}  // namespace memtally::wire
