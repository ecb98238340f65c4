// An owned file descriptor.
#pragma once

#include <unistd.h>

#include <utility>

namespace memtally::base {

class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }

  int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_;
};

/// Lets go of the descriptors that memtally was started with, so that a pipe ends when the program
/// closes it. Its own are told apart by being close-on-exec. The standard three are pointed at /dev/null.
void close_inherited_descriptors(bool keeps_stderr);

}  // namespace memtally::base
