#include "collect/armnn/armnn_decoder.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace memtally::collect {
namespace {

/// The high half of a header word: a family and an id. The low half is reserved.
enum class ArmnnPacket : uint16_t {
  metadata = 0x0000,
  acknowledge = 0x0001,
  directory = 0x0002,
  selection = 0x0004,
  capture = 0x0C00,
};

constexpr uint32_t kArmnnMagic = 0x45495434;
constexpr size_t kArmnnHeaderBytes = 8;
constexpr size_t kMaxArmnnReplyBytes = 1 << 20;

constexpr uint32_t header_word(ArmnnPacket packet) { return static_cast<uint32_t>(packet) << 16; }

std::string metadata_text(ArmnnBytes body, uint64_t index) {
  const ArmnnBytes rest = body.from(body.word(index));
  const std::string_view bytes = rest.slice(0, rest.size());
  const size_t end = bytes.find('\0');
  if (end == std::string_view::npos) throw ArmnnMalformed("a string of the metadata does not end in NUL");
  return std::string(bytes.substr(0, end));
}

}  // namespace

void ArmnnDecoder::feed(std::string_view bytes) {
  if (!error_.empty()) return;
  pending_ += bytes;
  try {
    std::string_view rest = pending_;
    while (const size_t used = next_packet(rest)) rest.remove_prefix(used);
    pending_.erase(0, pending_.size() - rest.size());
  } catch (const ArmnnMalformed& fault) {
    error_ = fault.what();
    pending_ = {};
  }
}

void ArmnnDecoder::finish() {
  if (error_.empty() && (to_skip_ || !pending_.empty())) error_ = "the stream ends inside a packet";
}

size_t ArmnnDecoder::next_packet(std::string_view bytes) {
  if (to_skip_) {
    const size_t skipped = std::min<uint64_t>(to_skip_, bytes.size());
    to_skip_ -= skipped;
    return skipped;
  }
  if (bytes.size() < kArmnnHeaderBytes + (metadata_ ? 0 : sizeof kArmnnMagic)) return 0;
  if (!metadata_) is_big_endian_ = ArmnnBytes(bytes, true).word(2) == kArmnnMagic;
  const ArmnnBytes packet(bytes, is_big_endian_);
  if (!metadata_ && (packet.word(0) != header_word(ArmnnPacket::metadata) || packet.word(2) != kArmnnMagic))
    throw ArmnnMalformed("it does not start with Arm NN's metadata");

  const uint32_t length = packet.word(1);
  void (ArmnnDecoder::*handle)(ArmnnBytes) = nullptr;
  switch (static_cast<ArmnnPacket>(packet.high_half(0))) {
    case ArmnnPacket::metadata:
      handle = &ArmnnDecoder::on_metadata;
      break;
    case ArmnnPacket::directory:
      handle = &ArmnnDecoder::on_directory;
      break;
    case ArmnnPacket::selection:
      handle = &ArmnnDecoder::on_selection;
      break;
    case ArmnnPacket::capture:
      handle = &ArmnnDecoder::on_capture;
      break;
    default:
      to_skip_ = length;
      return kArmnnHeaderBytes;
  }
  if (length > kMaxPacketBytes)
    throw ArmnnMalformed(
        fmt::format("a packet of {} bytes is past the limit of {}", length, kMaxPacketBytes));
  if (bytes.size() - kArmnnHeaderBytes < length) return 0;
  (this->*handle)({packet.slice(kArmnnHeaderBytes, length), is_big_endian_});
  return kArmnnHeaderBytes + length;
}

void ArmnnDecoder::on_metadata(ArmnnBytes body) {
  body.slice(0, 10 * sizeof(uint32_t));
  body.from(body.word(8));  // The table of packet versions, which is only checked.
  const bool is_first = !metadata_;
  metadata_ = {body.word(3), metadata_text(body, 4), metadata_text(body, 5), metadata_text(body, 6),
               metadata_text(body, 7)};
  // The client repeats its metadata until it hears from us. One answer will reach it.
  if (!is_first) return;
  reply(header_word(ArmnnPacket::acknowledge), 4);
  reply(0, 4);
}

void ArmnnDecoder::on_directory(ArmnnBytes body) {
  counters_ = decode_armnn_directory(body);
  uid_count_ = 0;
  for (const ArmnnCounter& counter : counters_) uid_count_ += counter.last_uid - counter.first_uid + 1;
  if (replies_.size() > kMaxArmnnReplyBytes) throw ArmnnMalformed("it sends one directory after another");

  reply(header_word(ArmnnPacket::selection), 4);
  reply(4 + 2 * uid_count_, 4);
  reply(kPeriodUs, 4);
  for (const ArmnnCounter& counter : counters_)
    for (uint32_t uid = counter.first_uid; uid <= counter.last_uid; ++uid) reply(uid, 2);
}

void ArmnnDecoder::on_selection(ArmnnBytes body) {
  if (body.size() % 2 || body.size() == 2) throw ArmnnMalformed("a selection ends inside a number");
  const size_t accepted = body.size() ? (body.size() - 4) / 2 : 0;
  refused_uids_ = uid_count_ - std::min(accepted, uid_count_);
}

void ArmnnDecoder::on_capture(ArmnnBytes body) {
  constexpr size_t kPairBytes = 6;
  const uint64_t time_ns = clock_.since_start(body.number(0, 8));
  if ((body.size() - 8) % kPairBytes) throw ArmnnMalformed("a sample ends inside a value");
  for (size_t offset = 8; offset < body.size(); offset += kPairBytes) {
    const uint16_t uid = body.number(offset, 2);
    const auto counter = std::partition_point(counters_.begin(), counters_.end(),
                                              [uid](const ArmnnCounter& c) { return c.last_uid < uid; });
    if (counter == counters_.end() || counter->first_uid > uid) {
      ++unknown_values_;
      continue;
    }
    const bool is_per_core = counter->last_uid > counter->first_uid;
    series_.add({.time_ns = time_ns,
                 .category = counter->category,
                 .name = counter->name,
                 .description = counter->description,
                 .units = counter->units,
                 .core = is_per_core ? std::optional<uint32_t>(uid - counter->first_uid) : std::nullopt,
                 .is_delta = counter->is_delta,
                 .multiplier = counter->multiplier,
                 .raw = static_cast<int64_t>(body.number(offset + 2, 4))});
  }
}

void ArmnnDecoder::reply(uint64_t number, size_t width) {
  for (size_t i = 0; i < width; ++i)
    replies_ += static_cast<char>(number >> 8 * (is_big_endian_ ? width - 1 - i : i));
}

}  // namespace memtally::collect
