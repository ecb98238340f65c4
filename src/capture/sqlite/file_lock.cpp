#include "capture/sqlite/file_lock.hpp"

#include <arpa/inet.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>
#include <utility>

#include "capture/sqlite/error.hpp"
#include "capture/sqlite/schema.hpp"

namespace memtally::capture {
namespace {

constexpr std::array<uint32_t, 11> kNetworkFileSystems = {
    0x6969,      // NFS
    0x0bd00bd0,  // Lustre
    0x47504653,  // GPFS
    0x19830326,  // BeeGFS
    0x00c36400,  // Ceph
    0xaad7aaea,  // PanFS
    0x5346414f,  // AFS
    0xff534d42,  // CIFS
    0xfe534d42,  // SMB2
    0x01021997,  // 9P
    0x65735546,  // FUSE
};

bool is_network(const struct statfs& about) {
  return std::ranges::count(kNetworkFileSystems, static_cast<uint32_t>(about.f_type)) > 0;
}

/// For a new capture beside the file that it replaces. NFS would keep that file under another name.
bool has_room_to_spare(const std::string& name) {
  constexpr uint64_t kSpareBytes = 64 << 20;
  struct statfs about {};
  return statfs(name.c_str(), &about) == 0 && !is_network(about) &&
         about.f_bavail * about.f_bsize > kSpareBytes;
}

/// SQLite's own locks lie a gigabyte further on.
struct flock first_byte() {
  return {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = 0, .l_len = 1};
}

/// Tries the kind of lock that SQLite takes, on a byte that nobody else locks.
bool can_lock(int descriptor) {
  struct flock lock = {.l_type = F_RDLCK, .l_whence = SEEK_SET, .l_start = 1, .l_len = 1};
  if (fcntl(descriptor, F_SETLK, &lock) != 0) return errno == EAGAIN || errno == EACCES;
  lock.l_type = F_UNLCK;
  fcntl(descriptor, F_SETLK, &lock);
  return true;
}

}  // namespace

std::optional<FileId> file_id(const std::string& name) {
  struct stat about {};
  if (lstat(name.c_str(), &about) != 0) return {};
  return FileId{about.st_dev, about.st_ino};
}

std::string numbered_name(const std::filesystem::path& path, std::string_view word, int number) {
  return std::filesystem::path(path).replace_extension(
      fmt::format(".{}{}{}", word, number, path.extension().string()));
}

FileLock::FileLock(const std::filesystem::path& path, bool force) {
  const std::string name = path.string();
  std::error_code ignored;
  const auto status = std::filesystem::status(path, ignored);
  if (exists(status) && !is_regular_file(status)) {
    throw Error(fmt::format("cannot write {}: it is {}; give -o the name of a file", name,
                            is_directory(status) ? "a directory" : "not a regular file"));
  }
  if (is_locked(path)) {
    throw Error(fmt::format(
        "another memtally run is writing {}; give each its own file, with %p or %r in the name after -o",
        name));
  }
  if (force && has_room_to_spare(name)) replaced_ = open(name.c_str(), O_PATH | O_CLOEXEC);
  const bool cleared = !force || unlink(name.c_str()) == 0 || errno == ENOENT;
  if (cleared) descriptor_ = open(name.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (descriptor_ < 0) {
    const int error = errno;
    drop_replaced();
    if (error == EEXIST) {
      throw Error(fmt::format("{} exists; pass --force to replace it, or name another file with -o", name));
    }
    throw Error(fmt::format("cannot write {}: {}; name another place with -o", name, std::strerror(error)));
  }
  has_locks_ = can_lock(descriptor_);
  struct flock lock = first_byte();
  fcntl(descriptor_, F_OFD_SETLK, &lock);
  // SQLite would play an older capture's journal into this one.
  for (const char* suffix : kJournalSuffixes) unlink((name + suffix).c_str());
}

FileLock::~FileLock() {
  drop_replaced();
  close(descriptor_);
}

void FileLock::drop_replaced() {
  if (replaced_ >= 0) close(std::exchange(replaced_, -1));
}

bool FileLock::on_network() const {
  struct statfs about {};
  return fstatfs(descriptor_, &about) == 0 && is_network(about);
}

bool FileLock::holds_capture(uint64_t min_bytes) const {
  constexpr off_t kApplicationIdOffset = 68;
  uint32_t id = 0;
  struct stat about {};
  // SQLite is left to report a file that cannot be read at all.
  if (pread(descriptor_, &id, sizeof id, kApplicationIdOffset) < 0 || fstat(descriptor_, &about) != 0)
    return true;
  return ntohl(id) == kApplicationId && static_cast<uint64_t>(about.st_size) >= min_bytes;
}

bool has_locks(const std::filesystem::path& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return true;
  const bool works = can_lock(descriptor);
  close(descriptor);
  return works;
}

bool is_being_written(const std::filesystem::path& path) {
  // A commit comes every second.
  constexpr std::chrono::seconds kMaxSilence{5};
  if (has_locks(path)) return is_locked(path);
  std::error_code error;
  const auto written = last_write_time(path, error);
  return !error && std::filesystem::file_time_type::clock::now() - written < kMaxSilence;
}

bool is_locked(const std::filesystem::path& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return false;
  struct flock lock = first_byte();
  const bool held = fcntl(descriptor, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
  close(descriptor);
  return held;
}

}  // namespace memtally::capture
