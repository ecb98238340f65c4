#include "capture/writer.hpp"

#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_map.h>
#include <absl/hash/hash.h>
#include <fmt/format.h>

#include <chrono>
#include <thread>
#include <utility>

#include "capture/claim.hpp"
#include "capture/database.hpp"
#include "capture/layout.hpp"
#include "capture/schema.hpp"

namespace memtally::capture {
namespace {

constexpr int kPageBytes = 4096;
// Bounds the text that a view parses to find one node.
constexpr size_t kLongestChain = 1024;
constexpr size_t kRowsPerInsert = 64;
// How long closing waits for a reader to finish.
constexpr std::chrono::seconds kPatience{2};

/// Inserts into tables by name, and remembers enough of each list to write only its changes.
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
    while (!rows.empty()) {
      const size_t count = rows.size() >= kRowsPerInsert ? kRowsPerInsert : 1;
      Statement& statement = insert_into(table, columns, count);
      for (const Row& row : rows.first(count)) bind(statement, row);
      statement.run();
      rows = rows.subspan(count);
    }
  }

  void insert(std::string_view table, const auto&... values) {
    insert_into(table, sizeof...(values)).run(values...);
  }

  /// Inserts a row of the layout after its keys.
  template <class Row>
  void insert_row(std::string_view table, const Row& row, const auto&... keys) {
    static const size_t columns = layout::column_names<Row>().size();
    Statement& statement = insert_into(table, sizeof...(keys) + columns);
    (statement.bind(keys), ...);
    layout::for_each_column(row, [&](std::string_view, const auto& field) { statement.bind(field); });
    statement.run();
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
    for (size_t position = 0; position < std::max(old_size, rows.size()); ++position) {
      const Row& row = position < rows.size() ? rows[position] : none;
      if (position < rows.size()) {
        const size_t hash = hash_of(row);
        if (position >= old_size || hashes[position] != hash)
          insert_row(table, row, process, owner, position);
        hashes[position] = hash;
      }
      layout::for_each_list(row, [&, this](std::string_view name, const auto& list) {
        this->replace_list(name, process, position, layout::rows_of(list));
      });
    }
    if (rows.size() < old_size) cut_list(key, rows.size());
  }

 private:
  using ListKey = std::tuple<std::string_view, ProcessId, size_t>;

  static size_t mix(size_t hash, const auto& field) {
    if constexpr (requires { field.has_value(); }) {
      return field ? absl::HashOf(hash, *field) : absl::HashOf(hash);
    } else {
      return absl::HashOf(hash, field);
    }
  }

  static size_t hash_of(const auto& row) {
    size_t hash = 0;
    layout::for_each_column(row, [&](std::string_view, const auto& field) { hash = mix(hash, field); });
    return hash;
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

std::string describe_write_failure(const std::filesystem::path& path, const SqlError& error) {
  const bool no_room = error.code == SQLITE_FULL || error.code == SQLITE_IOERR;
  return fmt::format("cannot write {}: {}; {}name another place with -o", path.string(),
                     error.code == SQLITE_FULL ? "the disk is full" : error.what(),
                     no_room ? "free some space, or " : "");
}

}  // namespace

class Writer::File {
 public:
  File(const std::filesystem::path& path, std::unique_ptr<Claim> claim)
      : path_(path),
        claim_(std::move(claim)),
        database_(absolute(path).string(), SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX) {
    // An empty file has nothing that a journal would protect.
    database_.execute(
        fmt::format("PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF; PRAGMA page_size = {}; PRAGMA "
                    "cache_size = -32768;"
                    "BEGIN EXCLUSIVE; PRAGMA application_id = {}; PRAGMA user_version = {}; {} {} COMMIT;",
                    kPageBytes, kApplicationId, kFormatVersion, table_definitions(), view_definitions()));
    database_.execute(claim_->on_network() ? "PRAGMA journal_mode = DELETE"
                                           : "PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 1");
    int chunk = kPageBytes;
    sqlite3_file_control(database_.get(), "main", SQLITE_FCNTL_CHUNK_SIZE, &chunk);
  }

  void commit(const Update& update) {
    if (!failure_.empty()) throw Error(failure_);
    try {
      database_.execute("BEGIN IMMEDIATE");
      write_frames(update);
      write_nodes(update);
      for (const Process& process : update.processes) write_process(process);
      rows_.replace_list("raw_run", ProcessId{}, 0, std::span(&update.run, 1));
      reserve_space();
      database_.execute("COMMIT");
    } catch (const SqlError& error) {
      sqlite3_exec(database_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
      failure_ = describe_write_failure(path_, error);
      throw Error(failure_);
    }
  }

  /// If a reader stays too long the log stays too, and the two files still read correctly.
  void leave_log() {
    const auto deadline = std::chrono::steady_clock::now() + kPatience;
    sqlite3_busy_timeout(database_.get(), 0);
    while (sqlite3_exec(database_.get(), "PRAGMA journal_mode = DELETE", nullptr, nullptr, nullptr) ==
               SQLITE_BUSY &&
           std::chrono::steady_clock::now() < deadline) {
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
  }

 private:
  void write_frames(const Update& update) {
    for (const auto& [id, module] : update.modules)
      rows_.insert("raw_module", id, module.path, module.build_id);
    for (const auto& [id, frame] : update.frames) {
      rows_.insert("raw_frame", id, frame.kind, frame.module, frame.offset);
      for (size_t position = 0; position < frame.locations.size(); ++position) {
        const Location& location = frame.locations[position];
        const size_t function = name_id(location.function);
        rows_.insert("raw_location", id, position, function, name_id(location.file), location.line);
      }
    }
  }

  size_t name_id(const std::string& name) {
    const auto [entry, is_new] = names_.try_emplace(name, names_.size());
    if (is_new) rows_.insert("raw_name", entry->second, name);
    return entry->second;
  }

  void write_nodes(const Update& update) {
    const size_t base = index_of(update.first_node);
    const auto& nodes = update.nodes;
    std::vector<std::span<const core::StackNode>> chains;
    for (size_t first = base == 0 ? 1 : 0, next = first; first < nodes.size(); first = next) {
      do {
        ++next;
      } while (next < nodes.size() && index_of(nodes[next].parent) == base + next - 1 &&
               next - first < kLongestChain);
      chains.emplace_back(&nodes[first], next - first);
    }
    std::vector<int64_t> frames;
    rows_.insert_all("raw_chain", 3, std::span(std::as_const(chains)), [&](Statement& statement, auto chain) {
      frames.clear();
      for (const core::StackNode& node : chain) frames.push_back(static_cast<int64_t>(node.frame));
      statement.bind(base + (chain.data() - nodes.data()));
      statement.bind(chain[0].parent);
      statement.bind(frames);
    });
  }

  void write_process(const Process& process) {
    rows_.replace_list("raw_process", process.id, 0, std::span(&process, 1));
    rows_.insert_all("raw_stack_total", 2 + layout::column_names<HeapTotals>().size(),
                     std::span(process.stacks), [&](Statement& statement, const StackTotals& row) {
                       statement.bind(process.id);
                       statement.bind(row.stack);
                       layout::for_each_column(row.totals,
                                               [&](std::string_view, auto field) { statement.bind(field); });
                     });
  }

  /// Grows the file before the commit. A checkpoint that ran out of room would leave it half old and half
  /// new.
  void reserve_space() {
    sqlite3_int64 bytes = database_.integer("PRAGMA page_count") * kPageBytes;
    if (sqlite3_file_control(database_.get(), "main", SQLITE_FCNTL_SIZE_HINT, &bytes) != SQLITE_OK) {
      throw SqlError(SQLITE_FULL, "the file cannot grow");
    }
  }

  std::filesystem::path path_;
  std::unique_ptr<Claim> claim_;
  Database database_;
  RowWriter rows_{database_};
  absl::flat_hash_map<std::string, size_t> names_;
  std::string failure_;
};

Writer::Writer(const std::filesystem::path& path, bool force) {
  auto claim = std::make_unique<Claim>(path, force);
  try {
    file_ = std::make_unique<File>(path, std::move(claim));
  } catch (const SqlError& error) {
    std::error_code ignored;
    remove(path, ignored);
    throw Error(describe_write_failure(path, error));
  }
}

Writer::~Writer() { close(); }

void Writer::commit(const Update& update) {
  if (!file_) throw std::logic_error("a closed capture was written to");
  file_->commit(update);
}

void Writer::close() {
  if (file_) file_->leave_log();
  file_.reset();
}

}  // namespace memtally::capture
