// Keeps memtally's threads off the processor on which the program is working.
//
// While names are looked up or a commit is written, several of memtally's threads want a processor. If none
// is free, the kernel is as likely to wake the draining thread beside the program as beside those, although
// they have the lower priority. At other times it finds a free one, and is left to choose.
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
