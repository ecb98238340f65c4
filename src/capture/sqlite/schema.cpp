#include "capture/sqlite/schema.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "capture/sqlite/layout.hpp"

namespace memtally::capture {
namespace {

// A chain is a run of nodes with consecutive ids, each the child of the one before, so it needs only the
// first one's parent and a JSON array of frames. Functions and files are ids of raw_name.
constexpr std::string_view kStackTables = R"(
CREATE TABLE raw_module(id INTEGER PRIMARY KEY, path, build_id);
CREATE TABLE raw_name(id INTEGER PRIMARY KEY, text);
CREATE TABLE raw_frame(id INTEGER PRIMARY KEY, kind, module INTEGER, address);
CREATE TABLE raw_location(frame INTEGER, position INTEGER, function INTEGER, file INTEGER, line,
                          PRIMARY KEY(frame, position)) WITHOUT ROWID;
CREATE TABLE raw_callee(frame INTEGER PRIMARY KEY, function INTEGER, file INTEGER);
CREATE TABLE raw_chain(first_node INTEGER PRIMARY KEY, parent INTEGER, frames);
)";

template <class Row>
void define_table(std::string_view table, std::string& sql) {
  sql += fmt::format(
      "CREATE TABLE {}(process INTEGER, owner INTEGER, position INTEGER, {}, "
      "PRIMARY KEY(process, owner, position)) WITHOUT ROWID;\n",
      table, fmt::join(layout::column_names<Row>(), ", "));
  const Row row{};
  layout::for_each_list(row, [&]<class List>(std::string_view name, const List&) {
    define_table<typename List::value_type>(name, sql);
  });
}

/// The key's parts are columns too, so that SQLite can index them for a join.
template <class Row>
void define_stack_table(std::string_view table, std::string& sql) {
  sql += fmt::format("CREATE TABLE {}(key INTEGER PRIMARY KEY, process INTEGER, {} INTEGER);\n", table,
                     fmt::join(layout::column_names<Row>(), " INTEGER, "));
}

}  // namespace

std::string table_definitions() {
  std::string sql(kStackTables);
  define_stack_table<layout::StackCounts>(layout::kStackTotalTable, sql);
  define_stack_table<layout::LiveStack>(layout::kLiveStackTable, sql);
  define_stack_table<ResidentStack>(layout::kResidentStackTable, sql);
  define_table<layout::SpanBlock>(layout::kSpanTable, sql);
  define_table<Run>("raw_run", sql);
  define_table<Process>("raw_process", sql);
  return sql;
}

}  // namespace memtally::capture
