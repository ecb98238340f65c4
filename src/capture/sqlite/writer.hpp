// Writes a capture as the run goes on.
//
// From the constructor's return, the file opens as of its last whole commit: while it is being written, after
// the collector is killed, and after the disk has filled up. Nothing is synced, so a power cut is not
// covered. One thread at a time may use it, not always the same one. Its descriptors are closed on exec.
#pragma once

#include <filesystem>
#include <memory>

#include "capture/model/model.hpp"
#include "capture/sqlite/error.hpp"

namespace memtally::capture {

class Writer {
 public:
  /// Creates the file with mode 0600. Throws Error if it cannot, or if it exists and `force` is not set.
  Writer(const std::filesystem::path& path, bool force);
  ~Writer();

  /// Writes all of `update` or none of it. Rows that are as they were cost no I/O. Every id in it must be
  /// defined by it or by an earlier one. Updates build on each other, so after one has thrown Error, all do.
  void commit(const Update& update);

  /// A capture that is deleted, renamed or replaced during the run comes back at its name after a few
  /// seconds. This brings it back at once, for the end of the run. Throws Error if it is lost, or had to take
  /// another name.
  void restore_name();

  /// Leaves one plain file with no journal beside it, as far as it can. Never throws; the destructor calls
  /// it.
  void close();

 private:
  class File;
  std::unique_ptr<File> file_;
};

}  // namespace memtally::capture
