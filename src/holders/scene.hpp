// A paused process, as far as the search for holders needs it. None of it is trusted: the program may have
// written anything anywhere, and may have been stopped in the middle of a change.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "holders/memory_copy.hpp"
#include "holders/modules.hpp"
#include "holders/nodes.hpp"
#include "wire/looks.hpp"

namespace memtally::holders {

struct Thread {
  /// By DWARF's numbers for x86-64.
  static constexpr size_t kStackPointer = 7, kInstructionPointer = 16, kRegisters = 17;

  int32_t tid = 0;
  std::array<uint64_t, kRegisters> registers{};  ///< Zero where they are not known.
  std::array<uint64_t, 32> vector_words{};
  uint64_t thread_pointer = 0;
};

/// Memory that is no node, and may point to some.
struct Region {
  enum class Kind { static_data, stack, inherited, other };

  uint64_t begin = 0;
  uint64_t end = 0;
  Kind kind{};
};

/// One of Python's small objects whose stack was recorded, and the bytes that it stands for.
struct Sample {
  uint64_t address = 0;
  base::StackId stack{};
  uint64_t bytes = 0;
};

struct Scene {
  MemoryCopy memory;
  Modules modules;
  Nodes nodes;
  std::vector<Region> regions;
  std::vector<Thread> threads;       ///< The first thread first.
  std::vector<uint64_t> epoll_data;  ///< What the program has given the kernel to hand back with events.
  wire::PythonFacts python;
  std::vector<Sample> samples;
  std::vector<std::string> installed_paths;  ///< As in capture::Run.
  bool is_partial = false;                   ///< Some pointers may be missing.
};

}  // namespace memtally::holders
