#include "capture/sqlite/rename_frames.hpp"

#include <absl/container/flat_hash_map.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <system_error>

#include "base/descriptor.hpp"
#include "capture/sqlite/database.hpp"
#include "capture/sqlite/error.hpp"
#include "capture/sqlite/file_lock.hpp"
#include "capture/sqlite/open_read_only.hpp"

namespace memtally::capture {
namespace {

void require_success(bool has_succeeded) {
  if (!has_succeeded) throw std::system_error(errno, std::generic_category());
}

/// A private file beside the capture, which is removed unless it has taken the capture's name.
struct Draft {
  explicit Draft(const std::string& capture)
      : name(capture + ".XXXXXX"), file(mkostemp(name.data(), O_CLOEXEC)) {
    require_success(static_cast<bool>(file));
  }
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() { unlink(name.c_str()); }

  std::string name;
  base::Descriptor file;
};

void write_names(Database& database, const Renaming& renaming) {
  absl::flat_hash_map<std::string, size_t> ids;
  for (Statement names = database.prepare("SELECT id, text FROM raw_name"); names.next();) {
    const auto id = names.take<size_t>();
    ids[names.take<std::string>()] = id;
  }
  auto next_id = static_cast<size_t>(database.integer("SELECT count(*) FROM raw_name"));
  Statement add_name = database.prepare("INSERT INTO raw_name VALUES (?, ?)");
  const auto id_of = [&](const std::string& name) {
    const auto [entry, is_new] = ids.try_emplace(name, next_id);
    if (is_new) add_name.run(next_id++, std::string_view(name));
    return entry->second;
  };

  const bool has_callees = database.integer("PRAGMA user_version") >= 2;
  Statement clear = database.prepare("DELETE FROM raw_location WHERE frame = ?");
  Statement add_location = database.prepare("INSERT INTO raw_location VALUES (?, ?, ?, ?, ?)");
  for (const auto& [id, frame] : renaming.frames) {
    clear.run(id);
    for (size_t position = 0; const Location& location : frame.locations)
      add_location.run(id, position++, id_of(location.function), id_of(location.file), location.line);
    if (!frame.callee || !has_callees) continue;
    database.prepare("INSERT OR REPLACE INTO raw_callee VALUES (?, ?, ?)")
        .run(id, id_of(frame.callee->function), id_of(frame.callee->file));
  }

  database.execute("DELETE FROM raw_run_warning");
  for (size_t position = 0; const std::string& warning : renaming.warnings)
    database.prepare("INSERT INTO raw_run_warning VALUES (0, 0, ?, ?)")
        .run(position++, std::string_view(warning));
}

/// The file may be anybody's, and a trigger in it could run for ever.
Database open_to_change(const std::string& name) {
  Database database(name, SQLITE_OPEN_READWRITE, has_locks(name) ? Locking::posix : Locking::none);
  sqlite3_db_config(database.get(), SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, nullptr);
  return database;
}

/// A run that was cut short leaves its last commits in a journal, which SQLite would play into the new file.
void fold_journal(const std::string& name) {
  const auto has_journal = [&] { return file_id(name + "-wal") || file_id(name + "-journal"); };
  if (!has_journal()) return;
  open_to_change(name).execute("SELECT count(*) FROM sqlite_master; PRAGMA journal_mode = DELETE");
  if (has_journal()) throw std::runtime_error("its journal is in use");
}

}  // namespace

void rename_frames(const std::filesystem::path& path, const Renaming& renaming) try {
  const std::string name = canonical(path);
  struct stat about {};
  require_success(stat(name.c_str(), &about) == 0 && access(name.c_str(), W_OK) == 0);
  const Draft draft(name);
  fold_journal(name);
  {
    Database copy = open_to_change(draft.name);
    copy.execute("PRAGMA journal_mode = OFF");
    open_read_only(name).copy_to(copy);
    copy.execute("PRAGMA journal_mode = OFF; BEGIN");
    if (static_cast<uint64_t>(copy.integer("SELECT start_unix_ns FROM raw_run")) != renaming.start_unix_ns)
      throw std::runtime_error("another run has replaced it");
    write_names(copy, renaming);
    copy.execute("COMMIT");
  }
  // Only root can give a file away. For anybody else it becomes theirs.
  [[maybe_unused]] const int status = fchown(draft.file.get(), about.st_uid, about.st_gid);
  require_success(fchmod(draft.file.get(), about.st_mode & 0777) == 0 && fsync(draft.file.get()) == 0);
  if (file_id(name) != FileId{about.st_dev, about.st_ino})
    throw std::runtime_error("something else has replaced it");
  require_success(rename(draft.name.c_str(), name.c_str()) == 0);
} catch (const std::runtime_error& error) {
  throw Error(fmt::format(
      "cannot rewrite {} ({}), so it is unchanged; it must be writable, with room for a copy beside it",
      path.string(), error.what()));
}

}  // namespace memtally::capture
