// Receives counters from unmodified Arm NN runtimes that have external profiling switched on.
//
// Any local user can reach the socket, so only peers with our own uid are heard. No client can block the
// receiver or another client, and a malformed stream ends only its own connection.
#pragma once

#include <memory>

#include "capture/model/model.hpp"
#include "collect/process/event.hpp"

namespace memtally::collect {

class ArmnnReceiver {
 public:
  /// Listens at once, on a thread of its own. Throws std::runtime_error with the cause and the remedy.
  explicit ArmnnReceiver(RunClock clock);
  ~ArmnnReceiver();
  ArmnnReceiver(const ArmnnReceiver&) = delete;
  ArmnnReceiver& operator=(const ArmnnReceiver&) = delete;

  /// Reads what has been sent so far, closes every connection and joins the thread. May be called again.
  void stop();

  /// Appends the counters and warnings of the client whose peer pid is `process.pid`, if it was connected
  /// during this image. Warnings that belong to no client go to the first process. Thread-safe.
  void fill(capture::Process& process) const;

 private:
  class Server;
  std::unique_ptr<Server> server_;
};

}  // namespace memtally::collect
