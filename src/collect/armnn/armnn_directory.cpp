#include "collect/armnn/armnn_directory.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>

namespace memtally::collect {

std::string_view ArmnnBytes::slice(uint64_t offset, uint64_t count) const {
  if (offset > size() || count > size() - offset)
    throw ArmnnMalformed("a length or an offset points outside its packet");
  return bytes_.substr(offset, count);
}

ArmnnBytes ArmnnBytes::from(uint64_t offset) const {
  return {slice(offset, size() - offset), is_big_endian_};
}

uint64_t ArmnnBytes::number(uint64_t offset, size_t width) const {
  const std::string_view bytes = slice(offset, width);
  uint64_t value = 0;
  for (size_t i = 0; i < width; ++i)
    value = value << 8 | static_cast<uint8_t>(bytes[is_big_endian_ ? i : width - 1 - i]);
  return value;
}

namespace {

class ArmnnDirectoryReader {
 public:
  std::vector<ArmnnCounter> read(ArmnnBytes body) {
    // Devices and sets are only checked: a counter's range gives its cores, and the client applies the
    // limits.
    for (const int table : {0, 2})
      for_each_record(body, table, [this](ArmnnBytes record) { text(record, 1); });
    for_each_record(body, 4, [this](ArmnnBytes category) {
      const std::string_view name = text(category, 2);
      for_each_record(category, 0, [&](ArmnnBytes record) { add_counter(name, record); });
    });

    std::sort(counters_.begin(), counters_.end(),
              [](const ArmnnCounter& a, const ArmnnCounter& b) { return a.first_uid < b.first_uid; });
    for (size_t i = 1; i < counters_.size(); ++i)
      if (counters_[i].first_uid <= counters_[i - 1].last_uid)
        throw ArmnnMalformed(fmt::format("two counters have the UID {}", counters_[i].first_uid));
    return std::move(counters_);
  }

 private:
  // Offsets can name the same bytes again and again, so a small packet could decode to any size.
  static constexpr size_t kMaxDecodedBytes = 32 << 20;

  void spend(size_t bytes) {
    decoded_bytes_ += bytes;
    if (decoded_bytes_ > kMaxDecodedBytes)
      throw ArmnnMalformed(fmt::format("the directory decodes to more than {} MiB", kMaxDecodedBytes >> 20));
  }

  /// Word `index` of `owner` holds a table's length, and the next one its offset.
  template <class Visit>
  void for_each_record(ArmnnBytes owner, uint64_t index, const Visit& visit) {
    const uint16_t count = owner.high_half(index);
    const ArmnnBytes table = owner.from(owner.word(index + 1));
    for (uint32_t entry = 0; entry < count; ++entry) {
      spend(sizeof(ArmnnCounter));
      visit(table.from(table.word(entry)));
    }
  }

  /// Word `index` of `record` holds a string's offset.
  std::string_view text(ArmnnBytes record, uint64_t index) {
    const ArmnnBytes string = record.from(record.word(index));
    const std::string_view bytes = string.slice(4, string.word(0));
    if (!bytes.ends_with('\0')) throw ArmnnMalformed("a string of the directory does not end in NUL");
    spend(bytes.size());
    return bytes.substr(0, bytes.size() - 1);
  }

  void add_counter(std::string_view category, ArmnnBytes record) {
    spend(category.size());
    ArmnnCounter counter{.category = std::string(category),
                         .name = std::string(text(record, 5)),
                         .description = std::string(text(record, 6)),
                         .units = std::string(record.word(7) ? text(record, 7) : ""),
                         .first_uid = record.low_half(0),
                         .last_uid = record.high_half(0),
                         .is_delta = record.high_half(2) == 0,
                         .multiplier = std::bit_cast<double>(record.number(12, 8))};
    if (counter.last_uid < counter.first_uid || record.high_half(2) > 1 || !std::isfinite(counter.multiplier))
      throw ArmnnMalformed(
          fmt::format("counter {} has an invalid range, class or multiplier", counter.first_uid));
    counters_.push_back(std::move(counter));
  }

  std::vector<ArmnnCounter> counters_;
  size_t decoded_bytes_ = 0;
};

}  // namespace

std::vector<ArmnnCounter> decode_armnn_directory(ArmnnBytes body) {
  return ArmnnDirectoryReader().read(body);
}

}  // namespace memtally::collect
