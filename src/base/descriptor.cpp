#include "base/descriptor.hpp"

#include <fcntl.h>

#include <filesystem>

namespace memtally::base {

void close_inherited_descriptors(bool keeps_stderr) {
  const Descriptor nothing(open("/dev/null", O_RDWR | O_CLOEXEC));
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", error)) {
    const int number = std::stoi(entry.path().filename());
    if (fcntl(number, F_GETFD) != 0 || (number == STDERR_FILENO && keeps_stderr)) continue;
    number <= STDERR_FILENO ? dup2(nothing.get(), number) : close(number);
  }
}

}  // namespace memtally::base
