// The body of Arm NN's counter directory packet, in the layout of release 20.08, and the bounds-checked
// reader that all its packets go through.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace memtally::collect {

/// The stream breaks the protocol. what() says how.
class ArmnnMalformed : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Bytes in the client's order. Anything past their end throws ArmnnMalformed.
class ArmnnBytes {
 public:
  ArmnnBytes(std::string_view bytes, bool is_big_endian) : bytes_(bytes), is_big_endian_(is_big_endian) {}

  size_t size() const { return bytes_.size(); }
  std::string_view slice(uint64_t offset, uint64_t count) const;
  /// The bytes from `offset` to the end.
  ArmnnBytes from(uint64_t offset) const;
  uint64_t number(uint64_t offset, size_t width) const;

  uint32_t word(uint64_t index) const { return number(4 * index, 4); }
  uint16_t high_half(uint64_t index) const { return word(index) >> 16; }
  uint16_t low_half(uint64_t index) const { return word(index); }

 private:
  std::string_view bytes_;
  bool is_big_endian_;
};

struct ArmnnCounter {
  std::string category;
  std::string name;
  std::string description;
  std::string units;
  uint16_t first_uid = 0;
  uint16_t last_uid = 0;
  bool is_delta = false;
  double multiplier = 1;
};

/// The counters, by rising UID. Their ranges do not overlap. Throws ArmnnMalformed.
std::vector<ArmnnCounter> decode_armnn_directory(ArmnnBytes body);

}  // namespace memtally::collect
