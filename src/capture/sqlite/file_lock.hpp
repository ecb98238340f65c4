// The mark by which a running collector shows that a capture is its own. The kernel drops it when the
// collector ends, however that happens.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace memtally::capture {

/// A device and an inode.
using FileId = std::pair<dev_t, ino_t>;

/// Of what has this name now, if anything. A symbolic link is not followed.
std::optional<FileId> file_id(const std::string& name);

/// "out/run.db", "restart" and 2 give "out/run.restart2.db".
std::string numbered_name(const std::filesystem::path& path, std::string_view word, int number);

/// Creates an empty file, readable by its owner alone, and holds the mark on it.
///
/// Closing any descriptor of a file drops the process's POSIX locks on it, so this must outlive the
/// connection.
class FileLock {
 public:
  /// Throws Error if the file exists, unless `force` is set and nobody is writing it.
  FileLock(const std::filesystem::path& path, bool force);
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock();

  /// Shared memory, and so a write-ahead log, does not work between the hosts of such a file system.
  bool on_network() const;

  bool has_locks() const { return has_locks_; }

  /// False once something else has been written over the capture, or it is shorter than `min_bytes`.
  bool holds_capture(uint64_t min_bytes) const;

  /// Frees the file that `force` has replaced. That takes about a millisecond for every two megabytes.
  void drop_replaced();

 private:
  int replaced_ = -1;
  int descriptor_ = -1;
  bool has_locks_ = true;
};

/// False on a file system that has none, such as Lustre mounted with noflock or NFS without lockd. Call it
/// before the file is opened with SQLite, whose locks it would drop.
bool has_locks(const std::filesystem::path& path);

/// Whether a running collector holds the mark.
bool is_locked(const std::filesystem::path& path);

/// Tells a recording that is going on from one that was cut short. Where there are no locks, and so no mark,
/// it goes by whether the file has just been committed to.
bool is_being_written(const std::filesystem::path& path);

}  // namespace memtally::capture
