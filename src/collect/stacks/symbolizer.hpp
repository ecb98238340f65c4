// Finds the names of native frames, each once, while the run goes on. It has a thread for that, and at the
// end the caller joins in.
#pragma once

#include <absl/container/node_hash_map.h>

#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>

#include "capture/model/model.hpp"
#include "collect/stacks/stack_table.hpp"
#include "symbols/module_symbols.hpp"

namespace memtally::collect {

/// Gives a native frame of that module its locations and its callee.
void name_frame(capture::Frame& frame, const capture::Module& module, symbols::ModuleSymbols& symbols);

/// How the warning about a module that could not be read begins.
std::string no_names_warning(const capture::Module& module);

class Symbolizer {
 public:
  Symbolizer();
  ~Symbolizer();

  /// Takes on the native frames of `update`, and takes the files of its modules from `stacks`.
  void add(const capture::Update& update, StackTable& stacks);

  /// Puts the frames that have been named since the last call into `update`, whose own frames have
  /// consecutive ids, and adds the source files and a warning for each module that could not be read.
  void take_named(capture::Update& update);

  size_t unnamed();
  /// Names frames on this thread too, for about that long or until all are done. Returns `unnamed`.
  size_t help(std::chrono::milliseconds about);

 private:
  using Frames = std::vector<std::pair<capture::FrameId, capture::Frame>>;
  struct Module {
    capture::Module file;
    symbols::ElfFile opened;
    std::optional<symbols::ModuleSymbols> symbols;  ///< One thread's alone, while `is_taken`.
    Frames waiting;
    bool is_taken = false;
    uint64_t built_unix_ns = 0;
  };

  void work();
  Module* find_work();
  /// Lets go of the lock meanwhile.
  void name_batch(Module& module, std::unique_lock<std::mutex>& lock);

  std::mutex mutex_;
  std::condition_variable changed_;
  absl::node_hash_map<capture::ModuleId, Module> modules_;
  Frames named_;
  std::shared_ptr<SourceFiles> sources_;
  std::vector<std::string> warnings_;
  size_t unnamed_ = 0;
  bool is_stopping_ = false;
  std::thread worker_;
};

}  // namespace memtally::collect
