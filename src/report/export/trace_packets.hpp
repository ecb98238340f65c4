// Perfetto's packets for tracks and their events. Names are made printable here.
#pragma once

#include <cstdint>
#include <ostream>
#include <string>
#include <string_view>
#include <vector>

namespace memtally::report {

class TracePackets {
 public:
  enum class Track : uint64_t { none };

  struct Slice {
    std::string name;
    uint64_t begin_ns = 0;
    uint64_t end_ns = 0;
    uint64_t bytes = 0;  ///< Shown as an argument, unless zero.
  };

  explicit TracePackets(std::ostream& out) : out_(out) {}

  /// Viewers take tracks with the same pid for one.
  Track process_track(int32_t pid, std::string_view name, const std::vector<std::string>& command);
  Track track(Track parent, std::string_view name);
  /// `units` is "bytes", another word, or empty.
  Track counter_track(Track parent, std::string_view name, std::string_view units);

  void instant(Track track, uint64_t time_ns, std::string_view name);
  void counter(Track track, uint64_t time_ns, double value);
  /// The slices of one track must nest. Those that overlap otherwise, or at all unless `nest` is set, go to
  /// further tracks of the same name, which viewers draw as one.
  void slices(Track parent, std::string_view name, std::vector<Slice> slices, bool nest);

 private:
  Track describe(Track parent, std::string_view name, auto fill);
  void event(Track track, uint64_t time_ns, uint32_t type, auto fill);
  void packet(auto fill);

  std::ostream& out_;
  uint64_t tracks_ = 0;
};

}  // namespace memtally::report
