// A process's resident memory at its peak, part by part.
#pragma once

#include <string>
#include <vector>

#include "analysis/job.hpp"

namespace memtally::analysis {

/// The parts whose sizes are estimates under --sample, although their sum is measured.
constexpr bool is_heap(capture::RssPart part) {
  return part == capture::RssPart::heap_live || part == capture::RssPart::heap_free;
}

struct RssRow {
  capture::RssPart part{};
  uint64_t bytes = 0;
  std::string label;                         ///< "freed but kept by glibc".
  std::vector<capture::ResidentFile> files;  ///< Largest first.
};

/// The parts that are not zero, largest first.
std::vector<RssRow> rss_rows(const Process& process);

std::string rss_label(capture::RssPart part, const Process& process);

/// How much of the allocator's part goes with each stack's live blocks, judged by their mean size.
std::vector<capture::StackValue> padding_bytes(const Process& process);

/// By how much the peak could fall if the allocator kept nothing. That is less than what it keeps if some is
/// padding, or if the program needed those pages earlier.
uint64_t avoidable_free_bytes(const Process& process);

}  // namespace memtally::analysis
