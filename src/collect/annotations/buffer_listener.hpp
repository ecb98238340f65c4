// What a BufferTracker tells of the tensors of PyTorch's that it has accepted.
#pragma once

#include <string>
#include <string_view>

#include "base/ids.hpp"
#include "wire/annotations.hpp"

namespace memtally::collect {

/// A shape with more extents is not kept.
constexpr size_t kMaxBufferRank = 64;

class BufferListener {
 public:
  virtual void on_created(const wire::BufferCreated& buffer, const std::string& device,
                          std::string_view operation, base::StackId stack) = 0;
  virtual void on_described(const wire::BufferDescribed& description) = 0;
  virtual void on_destroyed(uint64_t address) = 0;

 protected:
  ~BufferListener() = default;
};

}  // namespace memtally::collect
