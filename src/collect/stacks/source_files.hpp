// The fingerprints of the user's source files, by which a report can tell that a file is unchanged.
#pragma once

#include <absl/container/flat_hash_set.h>

#include <cstdint>
#include <mutex>
#include <string>
#include <vector>

#include "capture/model/source_file.hpp"

namespace memtally::collect {

/// Any thread may use it.
class SourceFiles {
 public:
  /// Reads a file the first time that it is named. One that was changed after `read_unix_ns()`, when the
  /// compiler or the interpreter may have read it, is left out: its lines may not be those that ran.
  /// `root` is as for path_from_outside.
  void note(const std::string& path, const std::string& root, auto read_unix_ns) {
    if (is_new(path)) add(path, root, read_unix_ns());
  }

  std::vector<capture::SourceFile> all();

 private:
  bool is_new(const std::string& path);
  void add(const std::string& path, const std::string& root, uint64_t read_unix_ns);

  std::mutex mutex_;
  absl::flat_hash_set<std::string> seen_;
  std::vector<capture::SourceFile> files_;
};

/// When the process with that /proc/PID/root started, or, if it has gone, when the collector did.
uint64_t start_unix_ns_of(const std::string& root);

}  // namespace memtally::collect
