// One Arm NN client's side of the conversation, from bytes: a connection's, or a capture file's.
//
// Any bytes are safe, in pieces of any size, and memory is bounded. The first fault ends the stream; what was
// decoded before it stays.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "collect/annotations/counter_series.hpp"
#include "collect/armnn/armnn_directory.hpp"
#include "collect/process/event.hpp"

namespace memtally::collect {

struct ArmnnMetadata {
  uint32_t pid = 0;  ///< As the client says: not to be trusted.
  std::string product;
  std::string hardware;
  std::string software;
  std::string process;
};

class ArmnnDecoder {
 public:
  /// Packets that are skipped may have any length.
  static constexpr uint32_t kMaxPacketBytes = 16 << 20;
  /// The shortest that Arm NN accepts. It sends no last sample, so at most this much of a run goes unseen.
  static constexpr uint32_t kPeriodUs = 10'000;

  /// Samples go to `series`, which must outlive the decoder.
  ArmnnDecoder(RunClock clock, CounterSeries& series) : clock_(clock), series_(series) {}

  void feed(std::string_view bytes);
  /// The stream is over. That is a fault if it stops inside a packet.
  void finish();

  /// What to send to the client: the acknowledgement, and a selection of every counter for each directory.
  std::string take_replies() { return std::exchange(replies_, {}); }

  /// Empty while the stream is sound.
  const std::string& error() const { return error_; }
  const std::optional<ArmnnMetadata>& metadata() const { return metadata_; }
  const std::vector<ArmnnCounter>& counters() const { return counters_; }
  /// How many UIDs of the directory the client left out when it last echoed a selection.
  size_t refused_uids() const { return refused_uids_; }
  /// Sampled values whose UID was not in the directory.
  uint64_t unknown_values() const { return unknown_values_; }

 private:
  /// Decodes or skips the packet that `bytes` start with. Returns how many it used: 0 if it needs more.
  size_t next_packet(std::string_view bytes);
  void on_metadata(ArmnnBytes body);
  void on_directory(ArmnnBytes body);
  void on_selection(ArmnnBytes body);
  void on_capture(ArmnnBytes body);
  void reply(uint64_t number, size_t width);

  RunClock clock_;
  CounterSeries& series_;
  bool is_big_endian_ = false;
  std::string pending_;
  uint64_t to_skip_ = 0;
  std::string replies_;
  std::string error_;
  std::optional<ArmnnMetadata> metadata_;
  std::vector<ArmnnCounter> counters_;
  size_t uid_count_ = 0;
  size_t refused_uids_ = 0;
  uint64_t unknown_values_ = 0;
};

}  // namespace memtally::collect
