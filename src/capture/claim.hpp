// The mark by which a running collector shows that a capture is its own. The kernel drops it when the
// collector ends, however that happens.
#pragma once

#include <filesystem>

namespace memtally::capture {

/// Creates an empty file, readable by its owner alone, and holds the mark on it.
///
/// Closing any descriptor of a file drops the process's POSIX locks on it, so this must outlive the
/// connection.
class Claim {
 public:
  /// Throws Error if the file exists, unless `force` is set and nobody is writing it.
  Claim(const std::filesystem::path& path, bool force);
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;
  ~Claim();

  /// Shared memory, and so a write-ahead log, does not work between the hosts of such a file system.
  bool on_network() const;

  /// Frees the file that `force` has replaced. That takes about a millisecond for every two megabytes.
  void drop_replaced();

 private:
  int replaced_ = -1;
  int descriptor_ = -1;
};

/// Tells a recording that is going on from one that was cut short.
bool is_being_written(const std::filesystem::path& path);

}  // namespace memtally::capture
