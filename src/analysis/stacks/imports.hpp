// Importing a large Python library allocates from most of a million stacks, which reports show as one site:
// "import torch". Folding them as each capture is read keeps a job of many ranks small.
#pragma once

#include <vector>

#include "analysis/stacks/stacks.hpp"

namespace memtally::analysis {

class ImportFolder {
 public:
  /// Moves the figures of each stack inside a library's import to the frame of that library's module. Totals
  /// and sites stay as they were. Every call must be given the same `stacks`, which may have grown.
  void fold(const Stacks& stacks, capture::Process& process);

 private:
  enum class Stage : uint8_t { outside, in_users_code, importing, imported };
  struct Place {
    Stage stage = Stage::outside;
    StackId target{};
  };

  static Stage next_stage(Stage stage, const Symbol& symbol);

  std::vector<Place> places_{Place{}};  ///< By StackId.
};

}  // namespace memtally::analysis
