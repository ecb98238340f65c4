// Keeps memtally's threads off the processor on which the program is working.
// While frames are symbolized or a commit is written, several of memtally's threads want a processor. If none
// is free, the kernel may wake the draining thread on the program's processor, and so delay the program. At
// other times a processor is free, and the kernel is left to choose.
#pragma once

#include <sched.h>

#include <cstdint>
#include <optional>

namespace memtally::collect {

class CpuAffinity {
 public:
  CpuAffinity();

  /// Gives all of this process's threads the processors that it started with, except that one. Threads that
  /// start later inherit this. It does nothing if there is only one, or if the kernel refuses.
  void keep_off(std::optional<uint32_t> processor);

 private:
  cpu_set_t allowed_{};
  std::optional<uint32_t> avoided_;
};

}  // namespace memtally::collect
