// Turns one process's events about modules and stacks into stacks of the run's table.
#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/flat_hash_map.h>

#include <optional>
#include <string>
#include <vector>

#include "collect/stacks/python_frames.hpp"
#include "collect/stacks/stack_budget.hpp"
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
  capture::ModuleId module_at(uint64_t address) const;

  struct Decoded {
    base::StackId stack{};
    bool is_folded = false;
    bool is_import = false;  ///< Python is importing a library.
  };

  /// The stack without the probe's own frames, and with Python frames merged in. It is folded if the budget
  /// says so. Only the frames that it keeps enter the run's table.
  Decoded decode(const wire::StackInterned& event, wire::ThreadIndex thread, const StackBudget& budget);
  base::StackId unknown_stack() { return table_.with_marker(base::StackId::empty, capture::kUnknownMarker); }

 private:
  struct Module {
    uint64_t end = 0;
    uint64_t bias = 0;
    std::optional<capture::ModuleId> id;  ///< None for the probe.
  };
  struct NativeFrame {
    uint64_t address = 0;
    /// How many merged and Python frames there are up to this frame and the Python frames that it runs.
    size_t merged_depth = 0;
    size_t python_depth = 0;
  };
  struct PythonFrame {
    std::shared_ptr<PythonLine> line;
    uint64_t outside;  ///< How many native frames lie outside it.
  };
  /// The last stack that a thread interned, outermost first.
  struct Thread {
    bool is_truncated = false;
    std::vector<NativeFrame> native;
    std::vector<PythonFrame> python;
    std::vector<std::pair<base::FrameId, base::StackId>> merged;
    size_t merged_native = 0;  ///< How many outer native frames `merged` is up to date for.
  };

  std::optional<base::FrameId> frame_at(uint64_t return_address);
  /// Returns how many outer native frames are unchanged, along with the Python frames that they run.
  size_t update(Thread& thread, const wire::StackInterned& event);
  base::FrameId frame_of(PythonLine& line);
  base::StackId whole(Thread& thread, bool backs_device);

  // stack_folder.cpp. `module` is what imported_module() gives.
  static bool is_users(const Thread& thread, size_t index);
  /// The index of the first Python frame inside the user's innermost one.
  static size_t below_users_code(const Thread& thread);
  /// The index of the body of the library module that the user's innermost line is importing.
  static std::optional<size_t> imported_module(const Thread& thread);
  base::StackId fold_python(const Thread& thread, std::optional<size_t> module, size_t inner_frames);
  base::StackId fold_native(const Thread& thread, base::StackId stack, size_t inner_frames);
  base::StackId folded(const Thread& thread, std::optional<size_t> module, size_t inner_frames);

  StackTable& table_;
  std::string root_;
  absl::btree_map<uint64_t, Module> modules_;
  absl::flat_hash_map<uint64_t, std::optional<base::FrameId>> frames_by_address_;
  PythonFrames python_frames_;
  absl::flat_hash_map<wire::ThreadIndex, Thread> threads_;
};

}  // namespace memtally::collect
