// Time, calls and memory by operation.
#pragma once

#include <vector>

#include "analysis/job.hpp"

namespace memtally::analysis {

struct OperationRow : capture::Operation {
  uint64_t peak_buffer_bytes = 0;  ///< Of the host buffers that it made and that were live at their peak.
};

/// With " (phase)" after a phase's, since an operation may have the same name.
inline std::string operation_label(const capture::Operation& row) {
  return row.is_phase ? row.name + " (phase)" : row.name;
}

/// One row for each name, summed over the processes. Most self time first.
std::vector<OperationRow> operation_rows(const Selection& selection);

/// The `count` rows that lead by self time, by allocated bytes or by bytes of buffers, taken from each in
/// turn, and left in the order that they had.
std::vector<OperationRow> leading_operations(const std::vector<OperationRow>& rows, size_t count);

}  // namespace memtally::analysis
