#include <gmock/gmock.h>

#include <atomic>
#include <random>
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
    std::array<Slot, kMinSlots> slots;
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
  /// Each call is a millisecond after the last.
  void drain() { reader.drain(*this, now_ns += 1'000'000); }
  void wait_and_drain() {
    for (int i = 0; i < 4; ++i) drain();
  }
  /// Writes and reads that many laps of the ring, with the addresses from 1000 on.
  void go_round(size_t laps) {
    for (size_t i = 0; i < laps * kMinSlots; ++i) {
      i % 50 ? static_cast<void>(write(1000 + i)) : write_text(std::string(i % 400, 'x'));
      if (i % 16 == 0) drain();
    }
    wait_and_drain();
  }
  void reserve_and_die() { memory->header.head.fetch_add(1); }
  std::vector<uint64_t> addresses() const {
    std::vector<uint64_t> found(records.size());
    std::ranges::transform(records, found.begin(), &Record::address);
    return found;
  }

  std::unique_ptr<Memory> memory = std::make_unique<Memory>();
  JobPage job{};
  RingWriter writer{&memory->header, kMinSlots, &job};
  RingReader reader{&memory->header, kMinSlots};
  uint64_t now_ns = 0;
  std::vector<Record> records;
  std::vector<std::string> texts;
};

TEST_F(Ring, WritersWaitWhenItIsFullAndEachKeepsItsOrder) {
  constexpr uint32_t kThreads = 4;
  constexpr uint64_t kEach = 5 * kMinSlots;
  std::vector<std::jthread> writers;
  for (uint32_t thread = 0; thread < kThreads; ++thread) {
    writers.emplace_back([this, thread] {
      for (uint64_t i = 0; i < kEach; ++i) write(i, thread);
    });
  }
  while (records.size() < kThreads * kEach) drain();

  std::array<uint64_t, kThreads> expected{};
  for (const Record& record : records)
    ASSERT_EQ(record.address, expected[static_cast<size_t>(record.thread)]++);
  EXPECT_EQ(reader.lost_records(), 0);
}

TEST_F(Ring, MessagesOfEveryLengthCrossTheEnd) {
  for (size_t length = 0; length < 700; ++length) {
    const std::string text(length, static_cast<char>('a' + length % 26));
    write_text(text);
    drain();
    ASSERT_EQ(texts.back(), text);
  }
}

TEST_F(Ring, AStrayWriteDoesNotFreeWritersFromWaitingForGood) {
  reader.header().free = FreeRange::pack(0, UINT32_MAX);
  drain();
  EXPECT_FALSE(writer.has_room(kMaxSlots, 1));
}

TEST_F(Ring, ATextPastTheLimitIsCutVisibly) {
  write_text(std::string(kMaxTextBytes + 1, 'x'));
  drain();
  EXPECT_THAT(texts,
              ElementsAre(testing::AllOf(testing::SizeIs(kMaxTextBytes), testing::EndsWith("x[...]"))));
}

TEST_F(Ring, AWriterKilledBeforeFillingItsSlotHidesNothing) {
  write(1);
  reserve_and_die();
  write(2);
  drain();
  EXPECT_THAT(addresses(), ElementsAre(1));
  reader.drain_remains(*this);
  EXPECT_THAT(addresses(), ElementsAre(1, 2));
  EXPECT_EQ(reader.lost_records(), 0);
}

TEST_F(Ring, MoreUnfilledSlotsThanWritersCountAsLost) {
  for (uint64_t address = 1; address <= 3; ++address) {
    reserve_and_die();
    write(address);
  }
  reader.drain_remains(*this);
  EXPECT_THAT(addresses(), ElementsAre(1, 2, 3));
  EXPECT_EQ(reader.lost_records(), 3);
}

TEST_F(Ring, AnOverwrittenRecordCountsAsLost) {
  for (uint64_t address = 1; address <= 3; ++address) write(address);
  memory->slots[1].header = 0xdeadbeefdeadbeef;
  drain();
  EXPECT_THAT(addresses(), ElementsAre(1, 3));
  EXPECT_EQ(reader.lost_records(), 1);
}

TEST_F(Ring, OneWaitPassesEverySlotThatIsOverdue) {
  for (uint64_t address = 1; address <= 30; ++address) {
    reserve_and_die();
    write(address);
  }
  wait_and_drain();
  EXPECT_EQ(records.size(), 30);
  EXPECT_EQ(reader.lost_records(), 0);
}

TEST_F(Ring, AWriterThatComesBackLapsLaterIsHeardAndHarmsNobody) {
  const uint64_t position = *writer.make_room(writer.reserve(1), 1);
  go_round(3);
  const size_t before = records.size();
  EXPECT_EQ(before + texts.size(), 3 * kMinSlots);

  writer.fill(position, SlotKind::allocate, {}, 7);
  write(8);
  drain();
  EXPECT_THAT(std::vector(records.begin() + before, records.end()),
              ElementsAre(testing::Field(&Record::address, 7), testing::Field(&Record::address, 8)));
  go_round(2);
  EXPECT_EQ(records.size() + texts.size(), 5 * kMinSlots + 2);
  EXPECT_EQ(reader.header().held_entries, 0);
  EXPECT_EQ(reader.lost_records(), 0);
}

TEST_F(Ring, AMessageThatIsInterruptedHalfWayArrivesWhole) {
  with_encoded(Argument{"a text that takes more than a single slot of the ring"}, [&](Words words) {
    writer.write_message(Argument::kKind, {}, kNoStack, words.size(), [&](auto put) {
      for (const uint64_t& word : words) {
        if (&word == &words[3]) go_round(2);
        put(word);
      }
    });
  });
  drain();
  EXPECT_EQ(texts.back(), "a text that takes more than a single slot of the ring");
  EXPECT_EQ(reader.lost_records(), 0);
}

TEST_F(Ring, SlotsThatAreNeverFilledAreGivenUpAndCountedOnceThereAreTooMany) {
  constexpr size_t kAbandoned = 4 * kMaxHeldRanges;
  for (size_t i = 0; i < kAbandoned; ++i) {
    writer.make_room(writer.reserve(1), 1);
    write(1);
    for (; records.size() <= i; now_ns += 500'000'000) drain();
  }
  reader.drain_remains(*this);
  EXPECT_EQ(reader.lost_records(), kAbandoned);
}

TEST_F(Ring, WritersThatStallAtRandomLoseNothingAndKeepTheirOrder) {
  constexpr uint32_t kThreads = 4;
  constexpr uint64_t kEach = 10 * kMinSlots;
  std::atomic<uint32_t> finished = 0;
  std::vector<std::jthread> writers;
  for (uint32_t thread = 0; thread < kThreads; ++thread) {
    writers.emplace_back([&, thread] {
      std::mt19937 random(thread);
      const auto stall = [&] {
        if (random() % 1000 == 0) std::this_thread::sleep_for(std::chrono::microseconds(random() % 3000));
      };
      for (uint64_t i = 0; i < kEach; ++i) {
        const uint64_t reserved = writer.reserve(1);
        stall();
        const uint64_t position = writer.make_room(reserved, 1).value();
        stall();
        writer.fill(position, SlotKind::allocate, ThreadIndex{thread}, i);
        if (i % 64 == 0) write_text(std::string(random() % 500, 'x'));
      }
      ++finished;
    });
  }
  while (finished < kThreads) drain();
  reader.drain_remains(*this);

  std::array<uint64_t, kThreads> expected{};
  for (const Record& record : records)
    ASSERT_EQ(record.address, expected[static_cast<size_t>(record.thread)]++);
  EXPECT_EQ(records.size(), kThreads * kEach);
  EXPECT_EQ(texts.size(), kThreads * kEach / 64);
  EXPECT_EQ(reader.lost_records(), 0);
}

TEST_F(Ring, PagesThatAreGivenBackAtRandomMomentsLoseNothing) {
  constexpr size_t kSlots = 4 * kMinSlots;
  constexpr uint64_t kEach = 5 * kSlots;
  struct Larger {
    RingHeader header;
    std::array<Slot, kSlots> slots;
  };
  const auto larger = std::make_unique<Larger>();
  writer = RingWriter(&larger->header, kSlots, &job);
  RingReader trimming(&larger->header, kSlots);
  std::atomic<uint32_t> finished = 0;
  std::vector<std::jthread> writers;
  for (uint32_t thread = 0; thread < 2; ++thread) {
    writers.emplace_back([&, thread] {
      std::mt19937 random(thread);
      for (uint64_t i = 0; i < kEach; ++i) {
        if (random() % 500 == 0) std::this_thread::sleep_for(std::chrono::microseconds(random() % 1000));
        write(i, thread);
      }
      ++finished;
    });
  }
  size_t discarded_slots = 0;
  const auto discard = [&](Slot* first, size_t bytes) {
    for (Slot& slot : std::span(first, bytes / sizeof(Slot))) slot.header = 0;
    discarded_slots += bytes / sizeof(Slot);
  };
  // The clock stands still, so no slot is ever held.
  for (bool is_last = false; !is_last;) {
    is_last = finished == 2;
    while (trimming.drain(*this, 0)) continue;
    trimming.give_back_pages(discard);
  }

  std::array<uint64_t, 2> expected{};
  for (const Record& record : records)
    ASSERT_EQ(record.address, expected[static_cast<size_t>(record.thread)]++);
  EXPECT_EQ(records.size(), 2 * kEach);
  EXPECT_EQ(trimming.lost_records(), 0);
  EXPECT_GE(discarded_slots, kSlots / 2);
}

TEST(WaitClock, CountsNoMoreThanANapForEachTickAndStartsAgainAtProgress) {
  WaitClock clock;
  EXPECT_EQ(clock.tick(1), 0);
  std::this_thread::sleep_for(std::chrono::nanoseconds(3 * WaitClock::kMaxNapNs));
  EXPECT_EQ(clock.tick(1), 2 * WaitClock::kMaxNapNs);
  EXPECT_EQ(clock.tick(2), 0);
}

TEST_F(Ring, AnOverwrittenHeadClosesIt) {
  memory->header.head = uint64_t{1} << 50;
  drain();
  EXPECT_TRUE(reader.is_closed());
  EXPECT_GT(reader.lost_records(), 0);
  EXPECT_FALSE(write(1));
}

TEST_F(Ring, AWriterGivesUpOnceTheCollectorIsGone) {
  pthread_mutex_unlock(&job.collector_alive);
  size_t written = 0;
  while (write(1)) ++written;
  EXPECT_EQ(written, kMinSlots);
  pthread_mutex_lock(&job.collector_alive);
}

}  // namespace
}  // namespace memtally::wire
