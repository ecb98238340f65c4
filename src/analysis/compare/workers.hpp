// The processes of a job that are compared with each other.
#pragma once

#include <string>
#include <vector>

#include "analysis/job.hpp"

namespace memtally::analysis {

struct Worker {
  std::string label;  ///< "rank 2", "ray::Trainer (pid 7)", or the name of a capture.
  std::vector<const Process*> processes;
};

struct Workers {
  enum class Kind : uint8_t {
    captures,  ///< Each was recorded on its own.
    ranks,     ///< A launcher that was recorded gave them ranks. A rank has all of its tries.
    titles,    ///< They named themselves, and may well do different work.
  };
  Kind kind = Kind::captures;
  std::vector<Worker> all;
};

/// None, or at least two.
Workers find_workers(const Job& job);

}  // namespace memtally::analysis
