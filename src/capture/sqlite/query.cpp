#include "capture/sqlite/query.hpp"

#include <fmt/core.h>

#include "capture/sqlite/open_read_only.hpp"

namespace memtally::capture {
namespace {

std::string view_names(Database& database) {
  Statement names =
      database.prepare("SELECT group_concat(name, ', ') FROM sqlite_master WHERE type = 'view'");
  return names.next() ? names.take<std::string>() : "";
}

Statement prepare_reading(Database& database, const std::string& sql) {
  sqlite3_limit(database.get(), SQLITE_LIMIT_ATTACHED, 0);
  std::string_view rest;
  Statement statement = database.prepare(sql, &rest);
  if (statement.get() == nullptr) throw Error("the query is empty; try: SELECT * FROM processes");
  if (database.prepare(rest).get() != nullptr) throw Error("the query has several statements; give one");
  if (sqlite3_stmt_readonly(statement.get()) == 0 || sqlite3_column_count(statement.get()) == 0) {
    throw Error("a capture is read-only; give a SELECT statement");
  }
  return statement;
}

SqlValue next_value(Statement& statement, int column) {
  switch (sqlite3_column_type(statement.get(), column)) {
    case SQLITE_NULL:
      statement.take<int64_t>();
      return {};
    case SQLITE_INTEGER:
      return statement.take<int64_t>();
    case SQLITE_FLOAT:
      return statement.take<double>();
    default:
      return statement.take<std::string>();
  }
}

}  // namespace

void query(const std::filesystem::path& path, const std::string& sql,
           const std::function<void(std::span<const std::string>)>& on_columns,
           const std::function<void(std::span<const SqlValue>)>& on_row) {
  Database database = open_read_only(path);
  try {
    Statement statement = prepare_reading(database, sql);
    const int count = sqlite3_column_count(statement.get());
    std::vector<std::string> names(count);
    for (int column = 0; column < count; ++column)
      names[column] = sqlite3_column_name(statement.get(), column);
    on_columns(names);
    std::vector<SqlValue> row(count);
    while (statement.next()) {
      for (int column = 0; column < count; ++column) row[column] = next_value(statement, column);
      on_row(row);
    }
  } catch (const SqlError& error) {
    if (error.code != SQLITE_ERROR) throw read_failure(path, error);
    const std::string_view cause = error.what();
    if (cause.starts_with("no such table: main.raw_")) throw read_failure(path, error);
    if (cause.starts_with("no such table")) {
      const std::string views = view_names(database);
      if (views.empty())
        throw Error(
            fmt::format("{} holds nothing yet; if its run has ended, record it again", path.string()));
      throw Error(fmt::format("{}; the views are {}", cause, views));
    }
    if (cause.ends_with("because it is a view"))
      throw Error("a capture is read-only; give a SELECT statement");
    throw Error(fmt::format(
        "the query failed: {}; to see a view's columns, try: SELECT * FROM stacks LIMIT 1", cause));
  }
}

}  // namespace memtally::capture
