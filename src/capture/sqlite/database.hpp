// SQLite's connections and statements as objects, and the model's values as SQL's. Private to this folder.
#pragma once

#include <sqlite3.h>

#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace memtally::capture {

/// Becomes an Error where the file and the user's aim are known.
struct SqlError : std::runtime_error {
  SqlError(int code, const std::string& text) : std::runtime_error(text), code(code) {}
  int code;  ///< SQLite's primary result code.
};

/// Throws what SQLite throws for a damaged file, unless `holds`.
void require_intact(bool holds, const char* otherwise);

/// Lists of numbers are stored as JSON arrays: compact, and open to `json_each`.
void append_json_array(std::span<const int64_t> numbers, std::string& text);
void parse_json_array(std::string_view text, std::vector<int64_t>& numbers);

/// Integers are stored in 64 bits, two's complement; enumerations and ids as their numbers.
template <class T>
concept StoredAsInteger = std::is_integral_v<T> || std::is_enum_v<T>;

struct FinalizeStatement {
  void operator()(sqlite3_stmt* statement) const { sqlite3_finalize(statement); }
};
using StatementHandle = std::unique_ptr<sqlite3_stmt, FinalizeStatement>;

class Statement {
 public:
  /// The Database can reach the handle too, to replace it in `switch_to`.
  explicit Statement(std::shared_ptr<StatementHandle> handle) : handle_(std::move(handle)) {}

  /// Binds the next parameter. A text must outlive the run.
  void bind(StoredAsInteger auto value) { sqlite3_bind_int64(get(), ++bound_, static_cast<int64_t>(value)); }
  void bind(double value) { sqlite3_bind_double(get(), ++bound_, value); }
  void bind(std::string_view text) { bind_text(text, SQLITE_STATIC); }
  template <StoredAsInteger T>
  void bind(const std::vector<T>& numbers) {
    text_.clear();
    if constexpr (std::is_same_v<T, int64_t>) {
      append_json_array(numbers, text_);
    } else {
      append_json_array(std::vector<int64_t>(numbers.begin(), numbers.end()), text_);
    }
    bind_text(text_, SQLITE_TRANSIENT);
  }
  template <class T>
  void bind(const std::optional<T>& value) {
    if (value) return bind(*value);
    sqlite3_bind_null(get(), ++bound_);
  }

  void bind_all(const auto&... values) { (bind(values), ...); }

  /// Moves to the next row. After the last, the statement is ready to be bound again.
  bool next();

  /// Binds the remaining parameters and runs a statement that gives no rows.
  void run(const auto&... values) {
    bind_all(values...);
    next();
  }

  /// Reads the row's next column.
  template <StoredAsInteger T>
  void read(T& value) {
    value = static_cast<T>(sqlite3_column_int64(get(), read_++));
  }
  void read(double& value) {
    // SQLite stores NaN as NULL.
    value = at_null() ? std::numeric_limits<double>::quiet_NaN() : sqlite3_column_double(get(), read_);
    ++read_;
  }
  void read(std::string_view& text);  ///< Valid until the next row.
  void read(std::string& text) { text = take<std::string_view>(); }
  void read(std::vector<int64_t>& numbers) { parse_json_array(take<std::string_view>(), numbers); }
  void read(std::vector<uint64_t>& numbers) {
    const auto stored = take<std::vector<int64_t>>();
    numbers.assign(stored.begin(), stored.end());
  }
  template <class T>
  void read(std::optional<T>& value) {
    if (!at_null()) return read(value.emplace());
    value.reset();
    ++read_;
  }
  template <class T>
  T take() {
    T value{};
    read(value);
    return value;
  }

  sqlite3_stmt* get() const { return handle_->get(); }

 private:
  void bind_text(std::string_view text, sqlite3_destructor_type lifetime);
  bool at_null() const { return sqlite3_column_type(get(), read_) == SQLITE_NULL; }

  std::shared_ptr<StatementHandle> handle_;
  std::string text_;  ///< Kept for its room.
  int bound_ = 0;
  int read_ = 0;
};

enum class Locking : uint8_t { posix, none };

/// Used by one thread at a time. Its descriptors are closed on exec.
class Database {
 public:
  /// `name` is an absolute path or a `file:` URI.
  Database(const std::string& name, int flags, Locking locking = Locking::posix);

  void execute(const std::string& sql);
  /// `rest`, if given, receives what follows the first statement.
  Statement prepare(std::string_view sql, std::string_view* rest = nullptr);
  /// The first column of the first row.
  int64_t integer(std::string_view sql);

  /// Replaces all that `other` holds with what this holds.
  void copy_to(Database& other);
  /// Carries on with another connection, which has the same tables. Prepared statements follow.
  void switch_to(Database other);

  sqlite3* get() const { return connection_.get(); }

 private:
  struct Close {
    void operator()(sqlite3* connection) const { sqlite3_close_v2(connection); }
  };
  std::unique_ptr<sqlite3, Close> connection_;
  std::vector<std::weak_ptr<StatementHandle>> statements_;
};

}  // namespace memtally::capture
