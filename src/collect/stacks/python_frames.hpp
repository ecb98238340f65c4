// The Python frames that a process has interned and may still use.
//
// A frame reaches the capture only once a stored stack has it, and it is forgotten soon after the probe has
// forgotten it. So a program that makes new code for ever costs a bounded amount.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/ids.hpp"
#include "wire/process_events.hpp"

namespace memtally::collect {

struct PythonLine {
  uint64_t key = 0;
  std::string function;
  std::string file;
  uint32_t line = 0;
  wire::PythonOrigin origin{};
  std::optional<base::FrameId> frame;  ///< Once it is in the run's table.
};

class PythonFrames {
 public:
  void add(const wire::PythonFrameInterned& event, wire::PythonOrigin origin) {
    slots_.resize(wire::kPythonCacheSlots);
    auto& slot = slots_[wire::python_cache_slot(event.key)];
    if (slot) displaced_.push_front(std::move(slot));
    if (displaced_.size() > kMaxDisplaced) displaced_.pop_back();
    slot = std::make_shared<PythonLine>(
        PythonLine{event.key, std::string(event.function), std::string(event.file), event.line, origin});
  }

  /// A frame named "[unknown]" if the key is not known.
  const std::shared_ptr<PythonLine>& find(uint64_t key) {
    if (slots_.empty()) return unknown_;
    auto& slot = slots_[wire::python_cache_slot(key)];
    if (slot && slot->key == key) return slot;
    const auto found = std::ranges::find(displaced_, key, &PythonLine::key);
    if (found == displaced_.end()) return unknown_;
    // Two threads can store their keys in another order than their events have, so the probe may go on using
    // it.
    std::swap(*found, slot);
    return slot;
  }

 private:
  /// A frame can be pushed out between a thread's look-up and its event, even by a frame of the same stack.
  static constexpr size_t kMaxDisplaced = 2048;

  std::vector<std::shared_ptr<PythonLine>> slots_;  ///< The same slots as the probe's.
  std::deque<std::shared_ptr<PythonLine>> displaced_;
  std::shared_ptr<PythonLine> unknown_ =
      std::make_shared<PythonLine>(PythonLine{0, "[unknown]", "<unknown>", 0, wire::PythonOrigin::generated});
};

}  // namespace memtally::collect
