// Which pages of another process are resident. The shared zero page is present, but not resident.
#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <vector>

#include "collect/process/proc_files.hpp"
#include "collect/stacks/module_file.hpp"

namespace memtally::collect {

class Residency {
 public:
  enum class Method {
    scan,     ///< The PAGEMAP_SCAN request of Linux 6.7, which skips what is not there.
    pagemap,  ///< A word per page, until each mapping's resident size is found.
    coarse,   ///< smaps alone: each mapping is taken as evenly resident.
  };

  /// By the best method that works, from `first` on. Nothing if the process cannot be read at all.
  static std::optional<Residency> read(const ProcFiles& files, Method first = Method::scan);

  /// Of those ranges, only the pages that no other process has mapped.
  static Residency read_exclusive(const ProcFiles& files, std::span<const AddressRange> ranges);

  Method method() const { return method_; }
  const std::vector<Mapping>& mappings() const { return mappings_; }

  uint64_t resident_bytes(uint64_t begin, uint64_t end) const {
    return bytes_below(end) - bytes_below(begin);
  }

  /// Calls `visit(begin, end)` for each part of that range that has resident pages.
  void for_each_run(uint64_t begin, uint64_t end, auto visit) const {
    for (auto run = std::ranges::upper_bound(runs_, begin, {}, &Run::end);
         run != runs_.end() && run->begin < end; ++run)
      visit(std::max(begin, run->begin), std::min(end, run->end));
  }

 private:
  struct Run {
    uint64_t begin;
    uint64_t end;
    uint64_t resident_bytes;  ///< Less than its length only where pages could not be told apart.
    uint64_t bytes_before;
  };

  bool scan(int pagemap);
  bool read_pages(int pagemap, const Mapping& mapping);
  void add(uint64_t begin, uint64_t end, uint64_t resident_bytes);
  uint64_t bytes_below(uint64_t address) const;

  Method method_ = Method::scan;
  std::vector<Mapping> mappings_;
  std::vector<Run> runs_;
};

}  // namespace memtally::collect
