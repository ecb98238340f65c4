#include "capture/sqlite/open_capture.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <thread>
#include <utility>

#include "capture/sqlite/error.hpp"
#include "capture/sqlite/schema.hpp"

namespace memtally::capture {
namespace {

namespace fs = std::filesystem;

constexpr int kPageBytes = 4096;
constexpr int kFirstCommitPages = 40;
// How long closing waits for a reader to finish.
constexpr std::chrono::seconds kReaderPatience{2};
// A file that came back at once would make the program's own rmdir fail, or its test for an empty folder.
constexpr std::chrono::seconds kRestoreDelay{5};

Database connect_for_writing(const std::string& path, const FileLock& lock) {
  Database database(path, SQLITE_OPEN_READWRITE, lock.has_locks() ? Locking::posix : Locking::none);
  // Closing must not delete a journal by its name, which may by then be another file's.
  sqlite3_db_config(database.get(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
  database.execute("PRAGMA synchronous = OFF; PRAGMA secure_delete = OFF; PRAGMA cache_size = -16384");
  return database;
}

}  // namespace

OpenCapture::OpenCapture(const fs::path& path, bool force)
    : given_name_(path),
      wanted_path_(absolute(path)),
      path_(wanted_path_),
      lock_(std::make_unique<FileLock>(path, force)),
      database_(connect_for_writing(path_, *lock_)) {
  // An empty file has nothing that a journal would protect.
  database_.execute(
      fmt::format("PRAGMA journal_mode = OFF; PRAGMA page_size = {}; "
                  "BEGIN EXCLUSIVE; PRAGMA application_id = {}; PRAGMA user_version = {}; COMMIT;",
                  kPageBytes, kApplicationId, kFormatVersion));
  start_journal();
  // Without room for the first commit, the run is refused before it begins.
  reserve_pages(kFirstCommitPages);
}

void OpenCapture::start_journal() {
  uses_log_ = lock_->has_locks() && !lock_->on_network();
  // The first read opens the log and its index.
  database_.execute(uses_log_ ? "PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 1; "
                                "PRAGMA journal_size_limit = 4194304; PRAGMA user_version"
                              : "PRAGMA journal_mode = DELETE");
  file_ = file_id(path_);
  log_ = file_id(path_ + "-wal");
  log_index_ = file_id(path_ + "-shm");
  int chunk = kPageBytes;
  sqlite3_file_control(database_.get(), "main", SQLITE_FCNTL_CHUNK_SIZE, &chunk);
}

void OpenCapture::begin() {
  refuse_if_overwritten();
  const auto now = std::chrono::steady_clock::now();
  if (is_in_place()) {
    if (std::exchange(missing_since_, std::nullopt)) start_journal();
  } else if (!missing_since_) {
    missing_since_ = now;
    // A rollback journal is opened by its name for each commit.
    if (!uses_log_) database_.execute("PRAGMA journal_mode = MEMORY");
  } else if (now - *missing_since_ >= kRestoreDelay) {
    try {
      put_back();
    } catch (const std::runtime_error&) {
      // The folder may not be there yet. If the last try fails too, restore_name says why.
      missing_since_ = now;
    }
  }
  database_.execute("BEGIN IMMEDIATE");
  // This takes milliseconds, which the program would wait for if the constructor did it.
  lock_->drop_replaced();
}

void OpenCapture::commit() {
  // A checkpoint that ran out of room would leave the file half old and half new.
  const int64_t pages = database_.integer("PRAGMA page_count");
  reserve_pages(pages);
  database_.execute("COMMIT");
  min_bytes_ = pages * kPageBytes;
}

void OpenCapture::reserve_pages(int64_t pages) {
  refuse_if_overwritten();
  sqlite3_int64 bytes = pages * kPageBytes;
  if (sqlite3_file_control(database_.get(), "main", SQLITE_FCNTL_SIZE_HINT, &bytes) != SQLITE_OK) {
    throw SqlError(SQLITE_FULL, "the file cannot grow");
  }
}

void OpenCapture::refuse_if_overwritten() {
  if (lock_->holds_capture(min_bytes_)) return;
  remove_own_journal();
  throw Error(
      fmt::format("the capture is lost: {} was overwritten during the run; name a file that the program "
                  "leaves alone with -o",
                  given_name_));
}

bool OpenCapture::is_in_place() const {
  return file_id(path_) == file_ &&
         (!uses_log_ || (file_id(path_ + "-wal") == log_ && file_id(path_ + "-shm") == log_index_));
}

bool OpenCapture::is_ours_or_absent(const std::string& name) const {
  const std::optional<FileId> id = file_id(name);
  return !id || id == file_ || id == log_ || id == log_index_;
}

void OpenCapture::remove_own_journal() {
  for (const char* suffix : kJournalSuffixes) {
    if (is_ours_or_absent(path_ + suffix)) unlink((path_ + suffix).c_str());
  }
}

void OpenCapture::put_back() {
  const auto is_free = [&](const std::string& name) {
    return is_ours_or_absent(name) && std::ranges::all_of(kJournalSuffixes, [&](const char* suffix) {
             return is_ours_or_absent(name + suffix);
           });
  };
  const std::string draft = fmt::format("{}.{}.tmp", wanted_path_, getpid());
  auto lock = std::make_unique<FileLock>(draft, false);
  std::string target = wanted_path_;
  try {
    Database copy = connect_for_writing(draft, *lock);
    copy.execute("PRAGMA journal_mode = OFF");
    database_.copy_to(copy);
    for (int number = 1; !is_free(target); ++number) target = numbered_name(wanted_path_, "saved", number);
    remove_own_journal();
    if (target != path_ && is_ours_or_absent(path_)) unlink(path_.c_str());
    fs::rename(draft, target);
  } catch (const std::runtime_error&) {
    unlink(draft.c_str());
    throw;
  }
  database_.switch_to(connect_for_writing(target, *lock));
  lock_ = std::move(lock);
  path_ = target;
  missing_since_.reset();
  start_journal();
}

void OpenCapture::restore_name() {
  refuse_if_overwritten();
  if (!is_in_place() || (path_ != wanted_path_ && !file_id(wanted_path_))) {
    try {
      fs::create_directories(fs::path(wanted_path_).parent_path());
      put_back();
    } catch (const std::runtime_error& error) {
      throw Error(fmt::format(
          "the capture is lost: {} was removed during the run, and could not be put back ({}); name a place "
          "that the program leaves alone with -o",
          given_name_, error.what()));
    }
  }
  if (path_ != wanted_path_) {
    throw Error(fmt::format("{} or its journal was replaced during the run, so the capture is in {}",
                            given_name_,
                            (fs::path(given_name_).parent_path() / fs::path(path_).filename()).string()));
  }
}

// If a reader stays too long the log stays too, and the two files still read correctly.
void OpenCapture::close() {
  if (!is_in_place() || !lock_->holds_capture(min_bytes_)) return;
  const auto deadline = std::chrono::steady_clock::now() + kReaderPatience;
  sqlite3_busy_timeout(database_.get(), 0);
  while (sqlite3_exec(database_.get(), "PRAGMA journal_mode = DELETE", nullptr, nullptr, nullptr) ==
             SQLITE_BUSY &&
         std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

}  // namespace memtally::capture
