// The supervisor's side of the collector: starts it, hears from it, and makes sure that it ends.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>

#include "collect/launch/channel.hpp"
#include "collect/loop/collector.hpp"

namespace memtally::collect {

class CollectorProcess {
 public:
  /// Forks, and returns once the capture has been made. Throws std::exception if it cannot be.
  explicit CollectorProcess(const CollectorSetup& setup);
  ~CollectorProcess();
  CollectorProcess(const CollectorProcess&) = delete;
  CollectorProcess& operator=(const CollectorProcess&) = delete;

  /// 0 once it has ended, or has been given up.
  pid_t pid() const { return pid_; }
  /// Readable when `exchange` has something to read.
  int descriptor() const { return channel_.descriptor(); }

  /// Never blocks: a message for which there is no room waits for the next `exchange`.
  void send(const SupervisorMessage& message);
  void exchange();
  bool has_unsent() const { return !unsent_.empty(); }

  /// Call this at least every kWatchIntervalMs while nothing but the collector is being waited for. It
  /// continues a collector that is stopped, and kills one that is stuck.
  void watch();
  static constexpr int kWatchIntervalMs = 100;
  /// Waits for its end, under `watch`.
  void wait();
  /// Call before it is reaped.
  void on_ended(int wait_status, bool was_out_of_memory);

  /// What it has said so far.
  const RunResult& result() const { return result_; }
  /// Whether it has closed the capture itself.
  bool has_finished() const { return has_finished_; }

 private:
  void receive(int timeout_ms);

  wire::JobPage& page_;
  pid_t pid_ = 0;
  Channel channel_;
  std::deque<SupervisorMessage> unsent_;
  RunResult result_;
  std::string failure_;
  bool has_finished_ = false;

  std::optional<uint64_t> watched_ns_;
  uint64_t heartbeat_ = 0;
  uint64_t processor_ns_ = 0;
  uint64_t silent_ns_ = 0;  ///< Since the last heartbeat.
  uint64_t idle_ns_ = 0;    ///< Since it last did any work.
};

}  // namespace memtally::collect
