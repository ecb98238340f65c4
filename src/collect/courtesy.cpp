#include "collect/courtesy.hpp"

#include <filesystem>
#include <string>
#include <utility>

namespace memtally::collect {

Courtesy::Courtesy() { sched_getaffinity(0, sizeof allowed_, &allowed_); }

void Courtesy::keep_off(std::optional<uint32_t> processor) {
  if (CPU_COUNT(&allowed_) < 2 || std::exchange(avoided_, processor) == processor) return;
  cpu_set_t wanted = allowed_;
  if (processor) CPU_CLR(*processor, &wanted);
  std::error_code error;
  for (std::filesystem::directory_iterator thread("/proc/self/task", error), end; thread != end;
       thread.increment(error))
    sched_setaffinity(std::stoi(thread->path().filename()), sizeof wanted, &wanted);
}

}  // namespace memtally::collect
