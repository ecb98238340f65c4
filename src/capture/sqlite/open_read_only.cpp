#include "capture/sqlite/open_read_only.hpp"

#include <fmt/core.h>

#include <array>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <thread>
#include <tuple>

#include "capture/sqlite/file_lock.hpp"
#include "capture/sqlite/reader.hpp"
#include "capture/sqlite/schema.hpp"

namespace memtally::capture {
namespace {

namespace fs = std::filesystem;

/// The first bytes of a SQLite file, as its "Database File Format" page lays them out.
struct Header {
  std::array<char, 100> bytes{};

  uint32_t big_endian(size_t offset, size_t size) const {
    uint32_t value = 0;
    for (size_t i = 0; i < size; ++i) value = value << 8U | static_cast<unsigned char>(bytes[offset + i]);
    return value;
  }
  bool is_sqlite() const { return std::memcmp(bytes.data(), "SQLite format 3", 16) == 0; }
  bool uses_log() const { return bytes[18] == 2; }
  uint64_t file_bytes() const { return uint64_t{big_endian(16, 2)} * big_endian(28, 4); }
  uint32_t version() const { return big_endian(60, 4); }
  bool is_ours() const { return is_sqlite() && big_endian(68, 4) == kApplicationId; }
};

bool has_beside(const fs::path& file, const char* suffix) { return fs::exists(file.string() + suffix); }

Header checked_header(const fs::path& path) {
  const std::string name = path.string();
  std::error_code error;
  const auto status = fs::status(path, error);
  if (status.type() == fs::file_type::not_found) {
    throw Error(fmt::format("{} does not exist; record it with: memtally run -o {} -- PROGRAM", name, name));
  }
  if (!error && !is_regular_file(status)) {
    throw Error(fmt::format("{} is {}; name the file that memtally run wrote", name,
                            is_directory(status) ? "a directory" : "not a regular file"));
  }
  std::ifstream file(path, std::ios::binary);
  if (!file) {
    throw Error(fmt::format("cannot read {}: {}; a capture is private to the user who recorded it", name,
                            std::strerror(errno)));
  }
  Header header;
  const bool whole = static_cast<bool>(file.read(header.bytes.data(), header.bytes.size()));
  if (file.gcount() == 0) throw Error(fmt::format("{} is empty; copy or record it again", name));
  if (!header.is_sqlite() || (whole && !header.is_ours())) {
    throw Error(fmt::format("{} is not a memtally capture; name the file that memtally run wrote", name));
  }
  if (header.version() > kFormatVersion) {
    throw Error(
        fmt::format("{} has format {}, from a newer memtally (this one reads up to {}); upgrade memtally",
                    name, header.version(), kFormatVersion));
  }
  // Beside a journal, the header may be ahead of the file.
  const fs::path real = canonical(path);
  const bool journal = has_beside(real, "-wal") || has_beside(real, "-journal");
  if (!whole || (!journal && file_size(real) < header.file_bytes())) {
    throw Error(fmt::format("{} is truncated, at {} bytes; copy or record it again", name, file_size(real)));
  }
  return header;
}

Database begin_reading(const std::string& name, int flags, Locking locking = Locking::posix) {
  Database database(name, flags, locking);
  // That keeps the index of a write-ahead log in the heap, where it needs no locks.
  if (locking == Locking::none) database.execute("PRAGMA locking_mode = EXCLUSIVE");
  // The file may be anybody's.
  sqlite3_db_config(database.get(), SQLITE_DBCONFIG_DEFENSIVE, 1, nullptr);
  sqlite3_db_config(database.get(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
  database.execute("PRAGMA cell_size_check = ON; BEGIN; SELECT count(*) FROM sqlite_master");
  return database;
}

std::string immutable_uri(const fs::path& file) {
  std::string uri = "file:";
  for (const char c : file.string()) uri += c == '/' ? "/" : fmt::format("%{:02x}", static_cast<uint8_t>(c));
  return uri + "?immutable=1";
}

/// What a commit changes, as it begins, goes on or ends.
auto commit_marks(const fs::path& file) {
  Header header;
  std::ifstream(file).read(header.bytes.data(), header.bytes.size());
  return std::tuple(header.bytes, last_write_time(file), has_beside(file, "-journal"));
}

/// No lock holds the writer off, so a copy that a commit has overlapped is made again.
void copy_between_commits(const fs::path& file, const std::string& copy) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
  while (std::chrono::steady_clock::now() < deadline) {
    const auto before = commit_marks(file);
    for (const char* suffix : {"", "-wal", "-journal"}) {
      fs::remove(copy + suffix);
      std::error_code error;
      if (fs::copy_file(file.string() + suffix, copy + suffix, error)) {
        fs::permissions(copy + suffix, fs::perms::owner_read | fs::perms::owner_write);
      } else if (error != std::errc::no_such_file_or_directory) {
        throw fs::filesystem_error("copy", copy + suffix, error);
      }
    }
    if (commit_marks(file) == before) return;
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  throw Error(
      fmt::format("{} keeps changing, and its file system has no locks to hold the writer off; read it once "
                  "the run is over",
                  file.string()));
}

/// Recovering a journal takes writing, so that is done to a copy, which lives on through its descriptors.
Database recover_copy(const fs::path& file) {
  struct Directory {
    std::string name = fs::temp_directory_path() / "memtally-XXXXXX";
    ~Directory() {
      std::error_code ignored;
      fs::remove_all(name, ignored);
    }
  } directory;
  if (mkdtemp(directory.name.data()) == nullptr) {
    throw fs::filesystem_error("mkdtemp", directory.name, std::error_code(errno, std::generic_category()));
  }
  const std::string copy = directory.name + "/capture";
  copy_between_commits(file, copy);
  return begin_reading(copy, SQLITE_OPEN_READWRITE, Locking::none);
}

Database open_checked(const fs::path& file, const Header& header) {
  if (!has_locks(file)) return recover_copy(file);
  // Left to itself, SQLite would create whichever of the log and its index is missing.
  if (header.uses_log() && !has_beside(file, "-wal")) {
    return begin_reading(immutable_uri(file), SQLITE_OPEN_READONLY);
  }
  if (header.uses_log() && !has_beside(file, "-shm")) return recover_copy(file);
  try {
    return begin_reading(file.string(), SQLITE_OPEN_READONLY);
  } catch (const SqlError& error) {
    if (error.code != SQLITE_READONLY && error.code != SQLITE_CANTOPEN) throw;
    return recover_copy(file);
  }
}

}  // namespace

Database open_read_only(const fs::path& path) {
  try {
    const Header header = checked_header(path);
    return open_checked(canonical(path), header);
  } catch (const SqlError& error) {
    throw read_failure(path, error);
  } catch (const fs::filesystem_error& error) {
    throw Error(fmt::format("cannot read {}: {} ({}); check that it is readable and that TMPDIR has room",
                            path.string(), error.code().message(), error.path1().string()));
  }
}

Error read_failure(const fs::path& path, const SqlError& error) {
  if (error.code == SQLITE_BUSY) {
    return Error(fmt::format("{} stays locked; close the program that holds it", path.string()));
  }
  return Error(fmt::format("{} is damaged ({}); copy or record it again", path.string(), error.what()));
}

bool is_capture(const fs::path& path) {
  Header header;
  std::error_code ignored;
  if (is_regular_file(path, ignored)) std::ifstream(path).read(header.bytes.data(), header.bytes.size());
  return header.is_ours();
}

}  // namespace memtally::capture
