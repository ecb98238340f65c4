// Finds what a process is called, where that is more than its command.
//
// A launcher gives each worker its rank in the environment. Other engines have a worker set its own title, as
// Ray and PostgreSQL do, or its name in /proc/PID/comm.
#pragma once

#include <cstdint>
#include <string>

#include "capture/model/model.hpp"
#include "collect/process/proc_files.hpp"

namespace memtally::collect {

class ProcessNamer {
 public:
  /// Sets the process's `name` and `rank`. Call it at each poll: it reads /proc only now and then.
  void review(const ProcFiles& files, const MemoryStatus& status, uint64_t now_ns, capture::Process& process);

 private:
  uint64_t next_ns_ = 0;
};

}  // namespace memtally::collect
