// A child of the collector. As a fork, it has the collector's tables as they were at that moment, and
// whatever happens to it, the recording goes on.
#pragma once

#include <absl/functional/function_ref.h>
#include <sys/types.h>

#include <optional>

namespace memtally::collect {

class HelperProcess {
 public:
  static constexpr int kOutOfMemory = 12;

  /// Of the collector's descriptors, it keeps only `kept`. Throws
  /// std::system_error.
  HelperProcess(const char* name, int kept, absl::FunctionRef<void()> work);
  /// Kills it, unless it has ended.
  ~HelperProcess();
  HelperProcess(const HelperProcess&) = delete;
  HelperProcess& operator=(const HelperProcess&) = delete;

  pid_t pid() const { return pid_; }
  /// As waitpid gives it, once it has ended. Never blocks.
  std::optional<int> wait_status();

  /// Collects those that were killed. A large process takes a while to end, and the collector does not wait.
  static void reap_killed();

 private:
  pid_t pid_;
  std::optional<int> wait_status_;
};

}  // namespace memtally::collect
