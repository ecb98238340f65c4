// Writes what an Arm NN client would send, in either byte order. tests/e2e/test_counters.py has the real one.
#pragma once

#include <bit>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <vector>

struct ArmnnStream {
  bool is_big_endian = false;

  std::string number(uint64_t value, int width) const {
    std::string bytes;
    for (int i = 0; i < width; ++i)
      bytes += static_cast<char>(value >> 8 * (is_big_endian ? width - 1 - i : i));
    return bytes;
  }
  std::string words(std::initializer_list<uint64_t> values) const {
    std::string bytes;
    for (const uint64_t value : values) bytes += number(value, 4);
    return bytes;
  }
  std::string packet(uint32_t header, const std::string& body) const {
    return words({header, body.size()}) + body;
  }
  std::string text(std::string bytes) const {
    const size_t length = bytes.size() + 1;
    bytes.resize((length + 3) / 4 * 4);
    return number(length, 4) + bytes;
  }
  std::string table(const std::vector<std::string>& records) const {
    std::string offsets, bodies;
    for (const std::string& record : records) {
      offsets += number(4 * records.size() + bodies.size(), 4);
      bodies += record;
    }
    return offsets + bodies;
  }

  std::string metadata() const {
    using namespace std::string_literals;
    return packet(0, words({0x45495434, 1, 4096, 77, 40, 46, 47, 50, 54, 0}) + "ArmNN\0\0"s + "22\0app\0"s +
                         words({0}));
  }

  std::string counter(uint32_t first, uint32_t last, uint32_t is_absolute, double multiplier,
                      const std::string& name, const std::string& units) const {
    const std::string strings = text(name) + text("Described");
    return words({last << 16 | first, 0, is_absolute << 16}) +
           number(std::bit_cast<uint64_t>(multiplier), 8) +
           words({32, 32 + text(name).size(), units.empty() ? 0 : 32 + strings.size()}) + strings +
           text(units);
  }

  /// A device, a set, and one category with these counters.
  std::string directory(const std::vector<std::string>& counters) const {
    const std::string device = table({words({1 << 16 | 2, 8}) + text("gpu")});
    const std::string set = table({words({2 << 16 | 1, 8}) + text("set")});
    const std::string name = text("Runtime");
    const std::string category =
        table({words({counters.size() << 16, 12 + name.size(), 12}) + name + table(counters)});
    return packet(0x00020000, words({1 << 16, 24, 1 << 16, 24 + device.size(), 1 << 16,
                                     24 + device.size() + set.size()}) +
                                  device + set + category);
  }
  /// UID 4 is a total. UIDs 1 and 2 are the cores of a level.
  std::string directory() const {
    return directory({counter(4, 4, 0, 1, "Inferences", "inferences"), counter(1, 2, 1, 0.5, "Load", "")});
  }

  std::string selection(std::initializer_list<uint16_t> uids) const {
    std::string body = words({10'000});
    for (const uint16_t uid : uids) body += number(uid, 2);
    return packet(0x00040000, body);
  }

  std::string sample(uint64_t time_ns, std::initializer_list<std::pair<uint16_t, uint32_t>> values) const {
    std::string body = number(time_ns, 8);
    for (const auto& [uid, value] : values) body += number(uid, 2) + number(value, 4);
    return packet(0x0C000000, body);
  }

  /// 25 inferences, and a load of 4 on core 1.
  std::string session() const {
    return metadata() + directory() + selection({1, 2, 4}) + packet(0x04010000, "timeline") +
           sample(1100, {{4, 20}, {2, 6}}) + packet(0x7fff0000, "unknown") + sample(1200, {{4, 5}, {2, 8}});
  }
};
