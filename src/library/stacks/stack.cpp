#include "memtally/stack.hpp"

#include <absl/hash/hash.h>
#include <fmt/core.h>

#include "library/stacks/stack_body.hpp"

namespace memtally {
namespace {

class SuppliedStack final : public library::StackBody {
 public:
  explicit SuppliedStack(std::vector<Frame> frames) : frames_(std::move(frames)) {}
  std::vector<Frame> frames() const override { return frames_; }

 private:
  std::vector<Frame> frames_;
};

}  // namespace

Stack::Stack(std::vector<Frame> frames) : body_(std::make_shared<SuppliedStack>(std::move(frames))) {}

std::vector<Frame> Stack::frames() const { return body_ ? body_->frames() : std::vector<Frame>(); }

std::string to_string(const Frame& frame) {
  std::string place = frame.file.substr(frame.file.rfind('/') + 1);
  if (frame.line) place += fmt::format(":{}", frame.line);
  if (frame.offset) place += fmt::format("{}{:#x}", place.empty() ? "" : "+", frame.offset);
  if (place.empty() || frame.function.empty()) return frame.function + place;
  return fmt::format("{} ({})", frame.function, place);
}

std::string to_string(const Stack& stack) {
  std::string text;
  for (const Frame& frame : stack.frames()) text.append(text.empty() ? "" : " > ").append(to_string(frame));
  return text;
}

}  // namespace memtally

size_t std::hash<memtally::Frame>::operator()(const memtally::Frame& frame) const {
  return absl::HashOf(frame.function, frame.file, frame.line, frame.offset);
}

size_t std::hash<memtally::Stack>::operator()(const memtally::Stack& stack) const {
  return absl::HashOf(stack.frames());
}
