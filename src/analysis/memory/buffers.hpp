// The tensors and other buffers that were live at a peak.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "analysis/stacks/site.hpp"

namespace memtally::analysis {

/// Buffers that a person cannot tell apart: `stack` is that of one of them.
struct BufferRow : capture::BufferGroup {
  std::string site;  ///< "train.py:19". Empty if unknown.
};

/// Largest first. Views are among them, marked: never add those to a total.
std::vector<BufferRow> buffer_rows(const Stacks& stacks, std::span<const capture::BufferGroup> groups);

struct BufferTotal {
  std::string device;  ///< Empty for the host.
  uint64_t bytes = 0;
  uint64_t count = 0;
};

/// For the host, then each device, without views.
std::vector<BufferTotal> buffer_totals(std::span<const BufferRow> rows);

/// "1.00 MiB in 3 buffers; 2.00 GiB in 9 buffers on gpu".
std::string totals_text(std::span<const BufferTotal> totals);

/// "f32[4,128]", or as much of it as is known.
std::string type_text(const capture::BufferGroup& group);

}  // namespace memtally::analysis
