// Writes one process's figures by stack, and remembers enough to write only their changes. Private to this
// folder.
#pragma once

#include <absl/container/btree_map.h>

#include "capture/sqlite/row_writer.hpp"

namespace memtally::capture {

class StackWriter {
 public:
  StackWriter(RowWriter& rows, ProcessId process) : rows_(rows), process_(process) {}

  void write_totals(std::span<const StackTotals> changed);
  /// Replaces all of them. From one snapshot to the next, most stacks hold what they held.
  void write_resident(std::vector<ResidentStack> stacks);

 private:
  struct Live {
    uint64_t bytes;
    uint64_t blocks;
    size_t other_figures;  ///< A hash.
  };

  RowWriter& rows_;
  ProcessId process_;
  absl::btree_map<StackId, Live> live_;
  std::vector<ResidentStack> resident_;  ///< By stack.
};

}  // namespace memtally::capture
