// Turns one process's events about modules and stacks into stacks of the run's table.
#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/flat_hash_map.h>

#include <optional>
#include <string>
#include <vector>

#include "collect/stacks/stack_table.hpp"
#include "wire/process_events.hpp"
#include "wire/ring.hpp"

namespace memtally::collect {

class StackDecoder {
 public:
  /// `root` is the process's /proc/PID/root.
  StackDecoder(StackTable& table, std::string root) : table_(table), root_(std::move(root)) {}

  const std::string& root() const { return root_; }
  /// Those of the modules that have turned up in its stacks, by their addresses in the process.
  std::vector<AddressRange> unwind_tables() const;

  void on(const wire::ModuleLoaded& event);
  void on(const wire::ModuleUnloaded& event);
  void on(const wire::PythonFrameInterned& event);

  /// The stack without the probe's own frames, and with Python frames merged in.
  base::StackId decode(const wire::StackInterned& event, wire::ThreadIndex thread);

  base::StackId unknown_stack() { return table_.with_marker(base::StackId::empty, capture::kUnknownMarker); }

 private:
  struct Module {
    uint64_t end = 0;
    uint64_t bias = 0;
    std::optional<capture::ModuleId> id;  ///< None for the probe.
  };
  struct NativeFrame {
    std::optional<base::FrameId> frame;
    /// How many merged and Python frames there are up to this frame and the Python frames that it runs.
    size_t merged_depth = 0;
    size_t python_depth = 0;
  };
  struct PythonFrame {
    base::FrameId frame;
    uint64_t outside;  ///< How many native frames lie outside it.
  };
  /// The last stack that a thread interned, outermost first.
  struct Thread {
    bool is_truncated = false;
    std::vector<NativeFrame> native;
    std::vector<PythonFrame> python;
    std::vector<std::pair<base::FrameId, base::StackId>> merged;
  };

  std::optional<base::FrameId> frame_at(uint64_t return_address);
  /// Returns how many outer native frames are unchanged, along with the Python frames that they run.
  size_t update(Thread& thread, const wire::StackInterned& event);

  StackTable& table_;
  std::string root_;
  absl::btree_map<uint64_t, Module> modules_;
  absl::flat_hash_map<uint64_t, std::optional<base::FrameId>> frames_by_address_;
  absl::flat_hash_map<uint64_t, base::FrameId> python_frames_;
  absl::flat_hash_map<wire::ThreadIndex, Thread> threads_;
};

}  // namespace memtally::collect
