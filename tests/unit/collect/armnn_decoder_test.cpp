#include "collect/armnn/armnn_decoder.hpp"

#include <gtest/gtest.h>

#include <random>

#include "armnn_stream.hpp"

namespace memtally::collect {
namespace {

struct Decoded {
  explicit Decoded(std::string_view bytes, size_t piece = SIZE_MAX) {
    for (; !bytes.empty(); bytes.remove_prefix(std::min(piece, bytes.size())))
      decoder.feed(bytes.substr(0, piece));
    decoder.finish();
    series.fill(process);
  }
  std::vector<double> values() const {
    std::vector<double> all;
    all.reserve(process.counters.size());
    for (const capture::Counter& counter : process.counters) all.push_back(counter.value);
    return all;
  }

  CounterSeries series;
  ArmnnDecoder decoder{RunClock{1000}, series};
  capture::Process process;
};

TEST(ArmnnDecoder, ReadsEitherByteOrderInPiecesOfAnySize) {
  for (const ArmnnStream stream : {ArmnnStream{false}, ArmnnStream{true}})
    for (const size_t piece : {1, 7, 100'000}) {
      Decoded decoded(stream.session(), piece);
      ASSERT_EQ(decoded.decoder.error(), "");
      EXPECT_EQ(decoded.decoder.metadata().value_or(ArmnnMetadata{}).process, "app");
      EXPECT_EQ(decoded.decoder.take_replies(), stream.packet(0x00010000, "") + stream.selection({1, 2, 4}));
      EXPECT_EQ(decoded.decoder.refused_uids(), 0);
      ASSERT_EQ(decoded.values(), (std::vector<double>{25, 4}));

      const capture::Counter& total = decoded.process.counters[0];
      EXPECT_EQ(total.category + "/" + total.name + "/" + total.description + "/" + total.units,
                "Runtime/Inferences/Described/inferences");
      EXPECT_EQ(total.samples.at(0).time_ns, 100);
      EXPECT_EQ(decoded.process.counters[1].core, 1);
      EXPECT_EQ(decoded.process.counters[1].units, "");
    }
}

TEST(ArmnnDecoder, CountsDeclinedAndUnknownUids) {
  const ArmnnStream stream;
  const Decoded decoded(stream.session() + stream.selection({4}) +
                        stream.sample(1300, {{0, 1}, {3, 1}, {4, 1}, {5, 1}}));
  EXPECT_EQ(decoded.decoder.refused_uids(), 2);
  EXPECT_EQ(decoded.decoder.unknown_values(), 3);
  EXPECT_EQ(decoded.values().at(0), 26);
}

TEST(ArmnnDecoder, AFaultEndsTheStreamAndKeepsWhatCameBefore) {
  const ArmnnStream stream;
  const std::string counter = stream.counter(1, 2, 0, 1, "a", "");
  std::string unended = stream.directory();
  unended[unended.find("Inferences") + 10] = '!';
  const std::pair<std::string, const char*> faults[] = {
      {stream.packet(0x0C000000, "short"), "outside its packet"},
      {stream.packet(0x0C000000, "123456789"), "ends inside a value"},
      {stream.packet(0x00040000, "12345"), "ends inside a number"},
      {stream.packet(0, "1234"), "outside its packet"},
      {stream.words({0x00020000, UINT32_MAX}), "past the limit"},
      {stream.words({0x04010000, UINT32_MAX}), "ends inside a packet"},
      {stream.packet(0x00020000, stream.words({1 << 16, UINT32_MAX, 0, 0, 0, 0})), "outside its packet"},
      {stream.directory({counter, counter}), "two counters have the UID 1"},
      {stream.directory({stream.counter(2, 1, 0, 1, "a", "")}), "invalid range"},
      {unended, "does not end in NUL"},
  };
  for (const auto& [bytes, error] : faults) {
    const Decoded decoded(stream.session() + bytes + stream.sample(1300, {{4, 1}}));
    EXPECT_NE(decoded.decoder.error().find(error), std::string::npos) << decoded.decoder.error();
    EXPECT_EQ(decoded.values(), (std::vector<double>{25, 4})) << error;
    EXPECT_EQ(decoded.decoder.counters().size(), 2);
  }
  EXPECT_EQ(Decoded("GET / HTTP/1.1\r\n").decoder.error(), "it does not start with Arm NN's metadata");
}

TEST(ArmnnDecoder, RefusesASmallDirectoryThatWouldDecodeToGigabytes) {
  const ArmnnStream stream;
  std::string offsets;
  for (int i = 0; i < 60'000; ++i) offsets += stream.words({240'000});
  const std::string category = stream.words({60'000U << 16, 20, 12}) + stream.text("c") + offsets +
                               stream.counter(1, 1, 0, 1, std::string(100'000, 'x'), "");
  const std::string body = stream.words({0, 0, 0, 0, 1 << 16, 24}) + stream.table({category});
  EXPECT_EQ(Decoded(stream.metadata() + stream.packet(0x00020000, body)).decoder.error(),
            "the directory decodes to more than 32 MiB");
}

TEST(ArmnnDecoder, MutatedStreamsDecodeAlikeHoweverTheyAreCut) {
  std::mt19937 random(1);
  int faults = 0;
  constexpr int kRuns = 2000;
  for (int run = 0; run < kRuns; ++run) {
    std::string bytes = ArmnnStream{run % 2 == 0}.session();
    for (int edits = 1 + random() % 3; edits; --edits) {
      const size_t at = random() % bytes.size();
      switch (random() % 4) {
        case 0:
          bytes[at] = static_cast<char>(random());
          break;
        case 1:
          bytes[at] ^= 1 << random() % 8;
          break;
        case 2:
          bytes.replace(at, 4, 4, '\xff');
          break;
        default:
          bytes.insert(at, bytes.substr(random() % bytes.size(), random() % 64));
      }
    }
    const Decoded whole(bytes), cut(bytes, 1 + random() % 50);
    ASSERT_EQ(whole.decoder.error(), cut.decoder.error()) << run;
    ASSERT_EQ(whole.values(), cut.values()) << run;
    faults += !whole.decoder.error().empty();
  }
  EXPECT_GT(faults, kRuns / 4);
  EXPECT_LT(faults, kRuns);
}

}  // namespace
}  // namespace memtally::collect
