// What a Stack points to: frames that were supplied, or addresses that get their names when asked.
#pragma once

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "memtally/stack.hpp"

namespace memtally::library {

class StackBody {
 public:
  virtual ~StackBody() = default;
  virtual std::vector<Frame> frames() const = 0;

  static Stack wrap(std::shared_ptr<const StackBody> body) {
    Stack stack;
    stack.body_ = std::move(body);
    return stack;
  }

  /// Tells captured stacks apart without their names: equal ones have the same frames. 0 for any other stack.
  static uint64_t fingerprint_of(const Stack& stack) { return stack.body_ ? stack.body_->fingerprint_ : 0; }

 protected:
  uint64_t fingerprint_ = 0;
};

}  // namespace memtally::library
