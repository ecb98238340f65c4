#include "capture/sqlite/database.hpp"

#include <charconv>

namespace memtally::capture {
namespace {

SqlError last_error(sqlite3* connection) { return {sqlite3_errcode(connection), sqlite3_errmsg(connection)}; }

}  // namespace

void require_intact(bool holds, const char* otherwise) {
  if (!holds) throw SqlError(SQLITE_CORRUPT, otherwise);
}

void append_json_array(std::span<const int64_t> numbers, std::string& text) {
  constexpr size_t kWidestNumber = 20;
  const size_t used = text.size();
  text.resize(used + 2 + numbers.size() * (kWidestNumber + 1));
  char* at = &text[used];
  *at++ = '[';
  for (const int64_t& number : numbers) {
    if (&number != numbers.data()) *at++ = ',';
    at = std::to_chars(at, at + kWidestNumber, number).ptr;
  }
  *at++ = ']';
  text.resize(at - text.data());
}

void parse_json_array(std::string_view text, std::vector<int64_t>& numbers) {
  constexpr const char* kMalformed = "a list of numbers is malformed";
  numbers.clear();
  require_intact(text.starts_with('[') && text.ends_with(']'), kMalformed);
  const char* const end = &text.back();
  for (const char* at = text.data() + 1; at < end;) {
    const auto parsed = std::from_chars(at, end, numbers.emplace_back());
    require_intact(parsed.ec == std::errc() && (parsed.ptr == end || *parsed.ptr == ','), kMalformed);
    at = parsed.ptr + 1;
  }
}

void Statement::bind_text(std::string_view text, sqlite3_destructor_type lifetime) {
  // A null pointer would bind NULL.
  sqlite3_bind_text64(get(), ++bound_, text.empty() ? "" : text.data(), text.size(), lifetime, SQLITE_UTF8);
}

bool Statement::next() {
  read_ = 0;
  if (sqlite3_step(get()) == SQLITE_ROW) return true;
  bound_ = 0;
  if (sqlite3_reset(get()) != SQLITE_OK) throw last_error(sqlite3_db_handle(get()));
  return false;
}

void Statement::read(std::string_view& text) {
  const auto* data = static_cast<const char*>(sqlite3_column_blob(get(), read_));
  text = {data, static_cast<size_t>(sqlite3_column_bytes(get(), read_++))};
}

Database::Database(const std::string& name, int flags, Locking locking) {
  // Counting its memory takes a lock at each allocation.
  [[maybe_unused]] static const int configured = sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
  sqlite3* connection = nullptr;
  const int code = sqlite3_open_v2(name.c_str(), &connection, flags | SQLITE_OPEN_NOMUTEX | SQLITE_OPEN_URI,
                                   locking == Locking::none ? "unix-none" : nullptr);
  connection_.reset(connection);
  if (code != SQLITE_OK) throw last_error(connection);
  // Without a write-ahead log, readers and the writer take turns.
  sqlite3_busy_timeout(connection, 30'000);
}

void Database::execute(const std::string& sql) {
  if (sqlite3_exec(get(), sql.c_str(), nullptr, nullptr, nullptr) != SQLITE_OK) throw last_error(get());
}

Statement Database::prepare(std::string_view sql, std::string_view* rest) {
  sqlite3_stmt* statement = nullptr;
  const char* tail = nullptr;
  if (sqlite3_prepare_v2(get(), sql.data(), static_cast<int>(sql.size()), &statement, &tail) != SQLITE_OK) {
    throw last_error(get());
  }
  if (rest != nullptr) *rest = sql.substr(static_cast<size_t>(tail - sql.data()));
  auto handle = std::make_shared<StatementHandle>(statement);
  std::erase_if(statements_, [](const auto& each) { return each.expired(); });
  statements_.push_back(handle);
  return Statement(std::move(handle));
}

void Database::copy_to(Database& other) {
  sqlite3_backup* const backup = sqlite3_backup_init(other.get(), "main", get(), "main");
  if (backup == nullptr) throw last_error(other.get());
  const int code = sqlite3_backup_step(backup, -1);
  sqlite3_backup_finish(backup);
  if (code != SQLITE_DONE) throw SqlError(code & 0xff, sqlite3_errstr(code));
}

void Database::switch_to(Database other) {
  std::vector<std::pair<std::shared_ptr<StatementHandle>, StatementHandle>> replacements;
  for (const auto& each : statements_) {
    const auto handle = each.lock();
    if (!handle) continue;
    sqlite3_stmt* statement = nullptr;
    if (sqlite3_prepare_v2(other.get(), sqlite3_sql(handle->get()), -1, &statement, nullptr) != SQLITE_OK)
      throw last_error(other.get());
    replacements.emplace_back(handle, statement);
  }
  for (auto& [handle, replacement] : replacements) *handle = std::move(replacement);
  connection_ = std::move(other.connection_);
}

int64_t Database::integer(std::string_view sql) {
  Statement statement = prepare(sql);
  return statement.next() ? statement.take<int64_t>() : 0;
}

}  // namespace memtally::capture
