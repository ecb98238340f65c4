// A capture's file and journal, open for writing. Private to this folder.
//
// They often lie where the program writes too, and a program may clear its output folder, or rename or
// replace what it finds there. The open descriptors keep the data alive, so commits go on regardless, and the
// capture is later copied back to its name. A file that the program made is never touched.
#pragma once

#include <chrono>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "capture/sqlite/database.hpp"
#include "capture/sqlite/file_lock.hpp"

namespace memtally::capture {

/// Its members throw Error or SqlError.
class OpenCapture {
 public:
  /// Creates an empty capture, as FileLock does.
  OpenCapture(const std::filesystem::path& path, bool force);

  /// The same object for good, even when the capture moves to another file.
  Database& database() { return database_; }

  void begin();
  void commit();

  /// For the end of the run: puts the capture back at once, and makes its folder again if that is gone.
  /// Throws Error unless it then has the name that was asked for.
  void restore_name();

  /// Leaves one plain file, as far as it can. Never throws.
  void close();

 private:
  void start_journal();
  void reserve_pages(int64_t pages);
  void refuse_if_overwritten();
  bool is_in_place() const;
  bool is_ours_or_absent(const std::string& name) const;
  void remove_own_journal();
  void put_back();

  std::string given_name_;  ///< For messages.
  std::string wanted_path_;
  std::string path_;  ///< Differs from `wanted_path_` once the program has taken that name.
  std::unique_ptr<FileLock> lock_;
  Database database_;
  bool uses_log_ = false;
  std::optional<FileId> file_, log_, log_index_;  ///< What had each name when the journal was started.
  uint64_t min_bytes_ = 0;                        ///< Only an overwrite makes the file shorter than this.
  std::optional<std::chrono::steady_clock::time_point> missing_since_;
};

}  // namespace memtally::capture
