// Finds the Python packages and scripts that were installed outside the usual folders.
//
// `pip install --target`, PEX and Bazel put packages anywhere. A folder NAME.dist-info then lies beside them,
// and its RECORD lists them. Only the machine that ran the program can tell, so the capture keeps the answer.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <filesystem>
#include <string>
#include <vector>

namespace memtally::collect {

class InstalledPaths {
 public:
  /// Whether an installer put the file there. `root` is the process's /proc/PID/root.
  bool contains(std::string_view file, const std::string& root);

  /// The files and folders for which that has been so.
  const std::vector<std::string>& found() const { return found_; }

 private:
  struct Folder {
    absl::flat_hash_set<std::string> installed;  ///< The names in it.
    bool holds_launchers = false;
  };

  static Folder read_folder(const std::filesystem::path& path);

  absl::flat_hash_map<std::string, Folder> folders_;
  std::vector<std::string> found_;
};

}  // namespace memtally::collect
