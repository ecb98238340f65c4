// Turns one process's descriptions of modules and stacks into stacks of the run's table.
#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/flat_hash_map.h>

#include <optional>
#include <vector>

#include "collect/stack_table.hpp"
#include "wire/process_events.hpp"
#include "wire/ring.hpp"

namespace memtally::collect {

class StackDecoder {
 public:
  explicit StackDecoder(StackTable& table) : table_(table) {}

  void on(const wire::ModuleLoaded& event);
  void on(const wire::ModuleUnloaded& event);
  void on(const wire::ScriptFrameDescribed& event);

  /// The stack without the probe's own frames, and with script frames woven in.
  core::StackId decode(const wire::StackDescribed& event, wire::ThreadIndex thread);

  core::StackId unknown_stack() { return table_.with_marker(core::StackId::empty, capture::kUnknownMarker); }

 private:
  struct Module {
    uint64_t end = 0;
    uint64_t bias = 0;
    std::optional<capture::ModuleId> id;  ///< None for the probe.
  };
  /// The last stack that a thread described.
  struct Thread {
    std::vector<std::optional<core::FrameId>> native;
    std::vector<std::pair<core::FrameId, core::StackId>> woven;
  };

  std::optional<core::FrameId> frame_at(uint64_t return_address);

  StackTable& table_;
  absl::btree_map<uint64_t, Module> modules_;
  absl::flat_hash_map<uint64_t, std::optional<core::FrameId>> frames_by_address_;
  absl::flat_hash_map<uint64_t, core::FrameId> script_frames_;
  absl::flat_hash_map<wire::ThreadIndex, Thread> threads_;
};

}  // namespace memtally::collect
