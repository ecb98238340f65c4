#include "capture/sqlite/writer.hpp"

#include <absl/container/flat_hash_map.h>
#include <fmt/format.h>

#include <utility>

#include "capture/sqlite/database.hpp"
#include "capture/sqlite/open_capture.hpp"
#include "capture/sqlite/schema.hpp"
#include "capture/sqlite/span_blocks.hpp"
#include "capture/sqlite/stack_writer.hpp"

namespace memtally::capture {
namespace {

// Bounds the text that a view parses to find one node.
constexpr size_t kLongestChain = 1024;

std::string describe_write_failure(const std::filesystem::path& path, const SqlError& error) {
  const bool no_room = error.code == SQLITE_FULL || error.code == SQLITE_IOERR;
  return fmt::format("cannot write {}: {}; {}name another place with -o", path.string(),
                     error.code == SQLITE_FULL ? "the disk is full" : error.what(),
                     no_room ? "free some space, or " : "");
}

}  // namespace

class Writer::File {
 public:
  File(const std::filesystem::path& path, bool force) : path_(path), capture_(path, force) {}
  ~File() { capture_.close(); }

  void commit(const Update& update) {
    if (!failure_.empty()) throw Error(failure_);
    try {
      capture_.begin();
      // This takes milliseconds, which the program would wait for if the constructor did it.
      if (!std::exchange(has_schema_, true)) database_.execute(table_definitions() + view_definitions());
      write_frames(update);
      write_nodes(update);
      for (const Process& process : update.processes) write_process(process);
      rows_.replace_list("raw_run", ProcessId{}, 0, std::span(&update.run, 1));
      capture_.commit();
      return;
    } catch (const SqlError& error) {
      failure_ = describe_write_failure(path_, error);
    } catch (const Error& error) {
      failure_ = error.what();
    }
    sqlite3_exec(database_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
    throw Error(failure_);
  }

  void restore_name() { capture_.restore_name(); }

 private:
  void write_frames(const Update& update) {
    for (const auto& [id, module] : update.modules)
      rows_.insert("raw_module", id, module.path, module.build_id);
    struct Placed {
      FrameId frame;
      size_t position, function, file;
      uint32_t line;
    };
    std::vector<Placed> locations;
    rows_.insert_all("raw_frame", 4, std::span(update.frames), [&](Statement& statement, const auto& entry) {
      const auto& [id, frame] = entry;
      statement.bind_all(id, frame.kind, frame.module, frame.offset);
      for (size_t position = 0; const Location& location : frame.locations)
        locations.push_back(
            {id, position++, name_id(location.function), name_id(location.file), location.line});
    });
    rows_.insert_all("raw_location", 5, std::span(std::as_const(locations)),
                     [](Statement& statement, const Placed& row) {
                       statement.bind_all(row.frame, row.position, row.function, row.file, row.line);
                     });
    for (const auto& [id, frame] : update.frames) {
      if (frame.callee)
        rows_.insert("raw_callee", id, name_id(frame.callee->function), name_id(frame.callee->file));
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
    std::vector<std::span<const base::StackNode>> chains;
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
      for (const base::StackNode& node : chain) frames.push_back(static_cast<int64_t>(node.frame));
      statement.bind_all(base + (chain.data() - nodes.data()), chain[0].parent, frames);
    });
  }

  void write_process(const Process& process) {
    rows_.replace_list("raw_process", process.id, 0, std::span(&process, 1));
    const auto spans =
        pack_spans(process.trace.spans, [this](const std::string& name) { return name_id(name); });
    rows_.replace_list(layout::kSpanTable, process.id, 0, std::span(spans));
    StackWriter& stacks = stacks_.try_emplace(process.id, rows_, process.id).first->second;
    stacks.write_totals(process.host.stacks);
    stacks.write_resident(process.peak_snapshot ? process.peak_snapshot->stacks
                                                : std::vector<ResidentStack>());
    if (process.ending != Ending::running) stacks_.erase(process.id);
  }

  std::filesystem::path path_;
  OpenCapture capture_;
  Database& database_ = capture_.database();
  RowWriter rows_{database_};
  absl::flat_hash_map<std::string, size_t> names_;
  absl::flat_hash_map<ProcessId, StackWriter> stacks_;  ///< Of the processes that are running.
  bool has_schema_ = false;
  std::string failure_;
};

Writer::Writer(const std::filesystem::path& path, bool force) {
  try {
    file_ = std::make_unique<File>(path, force);
  } catch (const SqlError& error) {
    std::error_code ignored;
    remove(path, ignored);
    for (const char* suffix : kJournalSuffixes) std::filesystem::remove(path.string() + suffix, ignored);
    throw Error(describe_write_failure(path, error));
  }
}

Writer::~Writer() = default;

void Writer::commit(const Update& update) {
  if (!file_) throw std::logic_error("a closed capture was written to");
  file_->commit(update);
}

void Writer::restore_name() {
  if (file_) file_->restore_name();
}

void Writer::close() { file_.reset(); }

}  // namespace memtally::capture
