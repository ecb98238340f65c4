#include "collect/looks/helper_process.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <new>
#include <system_error>
#include <vector>

#include "collect/process/proc_numbers.hpp"

namespace memtally::collect {
namespace {

std::vector<pid_t>& killed_helpers() {
  static std::vector<pid_t> pids;
  return pids;
}

}  // namespace

HelperProcess::HelperProcess(const char* name, int kept, absl::FunctionRef<void()> work) {
  pid_ = fork();
  if (pid_ < 0) throw std::system_error(errno, std::generic_category());
  if (pid_ > 0) return;
  prctl(PR_SET_NAME, name);
  // The capture's lock, and the pipe of the program's errors, must not outlast the collector.
  for (const int descriptor : list_numbers("/proc/self/fd")) {
    if (descriptor != kept && descriptor >= STDERR_FILENO) close(descriptor);
  }
  std::set_new_handler([] { _exit(kOutOfMemory); });
  try {
    work();
  } catch (const std::bad_alloc&) {
    _exit(kOutOfMemory);
  } catch (...) {
    _exit(1);
  }
  _exit(0);
}

HelperProcess::~HelperProcess() {
  if (wait_status()) return;
  kill(pid_, SIGKILL);
  killed_helpers().push_back(pid_);
}

std::optional<int> HelperProcess::wait_status() {
  if (int status = 0; !wait_status_ && waitpid(pid_, &status, WNOHANG) != 0) wait_status_ = status;
  return wait_status_;
}

void HelperProcess::reap_killed() {
  std::erase_if(killed_helpers(), [](pid_t pid) { return waitpid(pid, nullptr, WNOHANG) != 0; });
}

}  // namespace memtally::collect
