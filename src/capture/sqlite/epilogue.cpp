#include "capture/sqlite/epilogue.hpp"

#include <csignal>
#include <exception>

#include "capture/model/model.hpp"
#include "capture/sqlite/database.hpp"
#include "capture/sqlite/file_lock.hpp"

namespace memtally::capture {

void write_epilogue(const std::filesystem::path& path, const Epilogue& epilogue) try {
  if (is_being_written(path)) return;
  Database database(absolute(path).string(), SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX);
  database.execute("PRAGMA synchronous = OFF; BEGIN IMMEDIATE");
  if (static_cast<uint64_t>(database.integer("SELECT start_unix_ns FROM raw_run")) != epilogue.start_unix_ns)
    return;
  database.prepare("UPDATE raw_run SET stop_reason = ?").run(std::string_view(epilogue.stop_reason));
  database.prepare("UPDATE raw_cgroup SET oom_kills = ?").run(epilogue.oom_kills);
  database
      .prepare(
          "UPDATE raw_process SET ending = ?, signal = ?, exit_status = ?, oom_killed = 1 "
          "WHERE pid = ? AND ending = ?")
      .run(Ending::signalled, SIGKILL, 128 + SIGKILL, epilogue.oom_killed_pid, Ending::running);
  database.execute("COMMIT");
  // This folds the log into the file, unless somebody is reading it.
  sqlite3_busy_timeout(database.get(), 0);
  database.execute("PRAGMA journal_mode = DELETE");
} catch (const std::exception&) {
  return;
}

}  // namespace memtally::capture
