// Inserts into tables by name, and remembers enough of each list to write only its changes. Private to this
// folder.
#pragma once

#include <absl/container/node_hash_map.h>
#include <absl/hash/hash.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <functional>
#include <utility>

#include "capture/sqlite/database.hpp"
#include "capture/sqlite/layout.hpp"

namespace memtally::capture {

class RowWriter {
 public:
  explicit RowWriter(Database& database) : database_(database) {}

  Statement& insert_into(std::string_view table, size_t columns, size_t rows = 1) {
    auto found = inserts_.find(std::pair(table, rows));
    if (found == inserts_.end()) {
      const std::string row = fmt::format("({})", fmt::join(std::vector<char>(columns, '?'), ","));
      const std::string sql =
          fmt::format("INSERT OR REPLACE INTO {} VALUES {}", table, fmt::join(std::vector(rows, row), ","));
      found = inserts_.emplace(std::pair(table, rows), database_.prepare(sql)).first;
    }
    return found->second;
  }

  /// For long tables, where running a statement costs more than a row does. `bind` gives one row its values.
  template <class Row>
  void insert_all(std::string_view table, size_t columns, std::span<const Row> rows, auto bind) {
    // A statement of many rows is itself expensive to prepare.
    const bool is_long = rows.size() >= 8 * kRowsPerInsert;
    while (!rows.empty()) {
      const size_t count = is_long && rows.size() >= kRowsPerInsert ? kRowsPerInsert : 1;
      Statement& statement = insert_into(table, columns, count);
      for (const Row& row : rows.first(count)) bind(statement, row);
      statement.run();
      rows = rows.subspan(count);
    }
  }

  void insert(std::string_view table, const auto&... values) {
    insert_into(table, sizeof...(values)).run(values...);
  }

  template <class Item, class RowOf = std::identity>
  void insert_by_stack(std::string_view table, ProcessId process, const std::vector<Item>& items,
                       RowOf row_of = {}) {
    using Row = std::remove_cvref_t<decltype(row_of(items[0]))>;
    insert_all(table, 2 + column_count<Row>(), std::span(items), [&](Statement& statement, const Item& item) {
      bind_row(statement, row_of(item), layout::key_of(process, row_of(item).stack), process);
    });
  }

  template <class Row>
  void delete_by_stack(std::string_view table, ProcessId process, const std::vector<Row>& rows) {
    if (rows.empty()) return;
    Statement statement = database_.prepare(fmt::format("DELETE FROM {} WHERE key = ?", table));
    for (const Row& row : rows) statement.run(layout::key_of(process, row.stack));
  }

  void delete_all_stacks(std::string_view table, ProcessId process) {
    database_.prepare(fmt::format("DELETE FROM {} WHERE key BETWEEN ? AND ?", table))
        .run(layout::key_of(process, StackId{0}), layout::key_of(process, StackId{UINT32_MAX}));
  }

  /// Of a row's columns.
  static size_t hash_of(const auto& row) {
    size_t hash = 0;
    layout::for_each_column(row, [&](std::string_view, const auto& field) { hash = mix(hash, field); });
    return hash;
  }

  /// Makes the stored list, and the lists that its rows own, equal to `rows`.
  template <class Row>
  void replace_list(std::string_view table, ProcessId process, size_t owner, std::span<const Row> rows) {
    const ListKey key{table, process, owner};
    if (rows.empty() && !written_.contains(key)) return;
    std::vector<size_t>& hashes = written_[key];
    const size_t old_size = hashes.size();
    hashes.resize(rows.size());
    const Row none{};
    std::vector<size_t> changed;
    for (size_t position = 0; position < std::max(old_size, rows.size()); ++position) {
      const Row& row = position < rows.size() ? rows[position] : none;
      if (position < rows.size()) {
        const size_t hash = hash_of(row);
        if (position >= old_size || hashes[position] != hash) changed.push_back(position);
        hashes[position] = hash;
      }
      layout::for_each_list(row, [&, this](std::string_view name, const auto& list) {
        this->replace_list(name, process, position, layout::rows_of(list));
      });
    }
    insert_all(table, 3 + column_count<Row>(), std::span(std::as_const(changed)),
               [&](Statement& statement, size_t position) {
                 bind_row(statement, rows[position], process, owner, position);
               });
    if (rows.size() < old_size) cut_list(key, rows.size());
  }

 private:
  using ListKey = std::tuple<std::string_view, ProcessId, size_t>;

  static constexpr size_t kRowsPerInsert = 32;

  template <class Row>
  static size_t column_count() {
    static const size_t count = layout::column_names<Row>().size();
    return count;
  }

  /// Binds a row of the layout after its keys.
  static void bind_row(Statement& statement, const auto& row, const auto&... keys) {
    statement.bind_all(keys...);
    layout::for_each_column(row, [&](std::string_view, const auto& field) { statement.bind(field); });
  }

  static size_t mix(size_t hash, const auto& field) {
    if constexpr (requires { field.has_value(); }) {
      return field ? absl::HashOf(hash, *field) : absl::HashOf(hash);
    } else {
      return absl::HashOf(hash, field);
    }
  }

  void cut_list(const ListKey& key, size_t size) {
    const auto& [table, process, owner] = key;
    database_.prepare(fmt::format("DELETE FROM {} WHERE process = ? AND owner = ? AND position >= ?", table))
        .run(process, owner, size);
  }

  Database& database_;
  // Entries of both must stay where they are while nested lists add others.
  absl::node_hash_map<std::pair<std::string_view, size_t>, Statement> inserts_;
  absl::node_hash_map<ListKey, std::vector<size_t>> written_;  ///< A hash of each stored row.
};

}  // namespace memtally::capture
