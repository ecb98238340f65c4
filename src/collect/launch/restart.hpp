// Gives a worker that its launcher has started again a capture of its own. The one that is already there
// explains why the last try failed.
#pragma once

#include <string>

namespace memtally::collect {

/// `name`, unless that file is from an earlier try of this job under torchrun or Slurm. Then "rank0.db"
/// becomes the first of "rank0.restart1.db", "rank0.restart2.db" and so on that is free.
std::string name_for_this_try(const std::string& name);

}  // namespace memtally::collect
