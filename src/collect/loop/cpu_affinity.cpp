#include "collect/loop/cpu_affinity.hpp"

#include <utility>

#include "collect/process/proc_numbers.hpp"

namespace memtally::collect {

CpuAffinity::CpuAffinity() { sched_getaffinity(0, sizeof allowed_, &allowed_); }

void CpuAffinity::keep_off(std::optional<uint32_t> processor) {
  if (CPU_COUNT(&allowed_) < 2 || std::exchange(avoided_, processor) == processor) return;
  cpu_set_t wanted = allowed_;
  if (processor) CPU_CLR(*processor, &wanted);
  for (const pid_t number : list_numbers("/proc/self/task")) {
    if (const pid_t thread = pid_of_proc_number(number); thread != 0)
      sched_setaffinity(thread, sizeof wanted, &wanted);
  }
}

}  // namespace memtally::collect
