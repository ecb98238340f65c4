// The process that drains the rings, polls the job's processes and writes the capture. It is a child of the
// supervisor (see run.hpp), and a sibling of the program.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>

#include "capture/model/model.hpp"
#include "collect/launch/channel.hpp"
#include "collect/launch/run.hpp"
#include "collect/loop/capture_committer.hpp"
#include "collect/loop/job_socket.hpp"

namespace memtally::collect {

/// A message from the supervisor to the collector.
struct SupervisorMessage {
  enum class Kind : uint8_t {
    started,  ///< The program's exec, or the attach, has succeeded. If the channel closes first, it failed.
    reaped,   ///< The program or an orphan of the job has ended.
    interrupted,  ///< Linger no longer, or detach.
  };
  Kind kind;
  pid_t pid = 0;
  int wait_status = 0;
  uint64_t peak_rss_bytes = 0;  ///< The highest of that process and of the descendants that it waited for.
  bool had_children = false;
};

/// The first byte of a message from the collector to the supervisor. A text follows.
enum class CollectorMessage : char {
  ready,          ///< The capture's path. The program may start.
  failed,         ///< Why the collector is about to end without finishing.
  write_failure,  ///< Why the capture stops early.
  stopped,        ///< Why recording has stopped before the job ended.
  finished,       ///< The summary. The capture is closed.
};

/// The collector's exit status if memory ran out too suddenly for a last commit.
constexpr int kCollectorOutOfMemory = 12;

struct CollectorSetup {
  const RunOptions& options;
  capture::Run run;  ///< As far as it is known before the program starts.
  JobSocket& socket;
  pid_t supervisor;
  pid_t program;
  std::string program_path;
  bool is_attach = false;
  const char* const* variables = environ;  ///< The program's environment.
  FileLabels file_labels;
};

/// The whole life of the collector's process.
[[noreturn]] void run_collector(const CollectorSetup& setup, Channel supervisor) noexcept;

}  // namespace memtally::collect
