// Keeps a job of many alike processes, such as a build or a loader that starts new workers for each epoch,
// from storing the same details again and again.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <string>

#include "capture/model/model.hpp"

namespace memtally::collect {

class Crowds {
 public:
  /// For the last report of a process that has ended. If many processes of its program have been kept in
  /// full, and it was not clearly larger than those, it keeps only a coarse timeline and its largest files,
  /// and no single spans. Its totals and stacks stay as they are.
  void summarise(capture::Process& process);

 private:
  struct Crowd {
    size_t kept_in_full = 0;
    uint64_t highest_rss_bytes = 0;
  };
  absl::flat_hash_map<std::string, Crowd> by_program_;
};

}  // namespace memtally::collect
