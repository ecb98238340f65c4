#include "capture/sqlite/reader.hpp"

#include <absl/container/node_hash_map.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "capture/sqlite/format_1.hpp"
#include "capture/sqlite/layout.hpp"
#include "capture/sqlite/open_read_only.hpp"
#include "capture/sqlite/span_blocks.hpp"

namespace memtally::capture {
namespace {

class RowReader {
 public:
  RowReader(Database& database, int format, const ReadOptions& options)
      : database_(database), format_(format), options_(options) {}

  /// Reads a list of the layout, and the lists that its rows own.
  template <class List>
  void read_list(std::string_view table, ProcessId process, size_t owner, List& list) {
    using Row = typename List::value_type;
    constexpr bool kIsTrace = std::is_same_v<Row, layout::SpanBlock> || std::is_same_v<Row, LargeBlock> ||
                              std::is_same_v<Row, StepTensor> || std::is_same_v<Row, CacheEvent>;
    if (kIsTrace && !options_.trace) return;
    Statement& rows = select<Row>(table, "position", "process = ? AND owner = ?");
    rows.bind(process);
    rows.bind(owner);
    for (size_t position = 0; rows.next(); ++position) {
      require_intact(rows.take<size_t>() == position, "a list has a gap");
      Row& row = append(list);
      read_columns(rows, row);
      const auto read_owned = [&, this](std::string_view name, auto& owned) {
        this->read_list(name, process, position, owned);
      };
      layout::for_each_list(row, read_owned, format_);
    }
  }

  template <class Row>
  void read_stack_table(std::string_view table, ProcessId process, auto add) {
    Statement& rows = select<Row>(table, "key", "key BETWEEN ? AND ?");
    rows.bind(layout::key_of(process, StackId{0}));
    rows.bind(layout::key_of(process, StackId{UINT32_MAX}));
    while (rows.next()) {
      const auto key = rows.take<int64_t>();
      Row row;
      read_columns(rows, row);
      require_intact(key == layout::key_of(process, row.stack), "a stack's figures are out of place");
      add(row);
    }
  }

 private:
  template <class Row>
  Statement& select(std::string_view table, std::string_view key, std::string_view condition) {
    auto found = selects_.find(table);
    if (found == selects_.end()) {
      const std::string sql =
          fmt::format("SELECT {0}, {1} FROM {2} WHERE {3} ORDER BY {0}", key,
                      fmt::join(layout::column_names<Row>(format_), ", "), table, condition);
      found = selects_.emplace(table, database_.prepare(sql)).first;
    }
    return found->second;
  }

  void read_columns(Statement& rows, auto& row) const {
    layout::for_each_column(
        row, [&](std::string_view, auto& field) { rows.read(field); }, format_);
  }

  template <class Row>
  static Row& append(std::vector<Row>& list) {
    return list.emplace_back();
  }
  template <class Row>
  static Row& append(std::optional<Row>& list) {
    return list.emplace();
  }

  Database& database_;
  int format_;
  ReadOptions options_;
  absl::node_hash_map<std::string_view, Statement> selects_;
};

void read_modules(Database& database, Capture& capture) {
  Statement rows = database.prepare("SELECT id, path, build_id FROM raw_module WHERE id > 0 ORDER BY id");
  while (rows.next()) {
    require_intact(rows.take<size_t>() == capture.modules.size(), "a module is missing");
    Module& module = capture.modules.emplace_back();
    rows.read(module.path);
    rows.read(module.build_id);
  }
}

std::vector<std::string> read_names(Database& database) {
  std::vector<std::string> names;
  Statement texts = database.prepare("SELECT id, text FROM raw_name ORDER BY id");
  while (texts.next()) {
    require_intact(texts.take<size_t>() == names.size(), "a name is missing");
    texts.read(names.emplace_back());
  }
  return names;
}

void read_frames(Database& database, std::span<const std::string> names, Capture& capture) {
  Statement frames = database.prepare("SELECT id, kind, module, address FROM raw_frame ORDER BY id");
  while (frames.next()) {
    require_intact(frames.take<size_t>() == capture.frames.size(), "a frame is missing");
    Frame& frame = capture.frames.emplace_back();
    frames.read(frame.kind);
    frames.read(frame.module);
    frames.read(frame.offset);
    require_intact(frame.kind <= FrameKind::marker, "a frame is of no known kind");
    require_intact(static_cast<size_t>(frame.module) < capture.modules.size(), "a frame has no module");
  }

  Statement rows =
      database.prepare("SELECT frame, function, file, line FROM raw_location ORDER BY frame, position");
  while (rows.next()) {
    const auto frame = rows.take<size_t>();
    const auto function = rows.take<size_t>();
    const auto file = rows.take<size_t>();
    require_intact(frame < capture.frames.size() && function < names.size() && file < names.size(),
                   "a location has no frame or no name");
    capture.frames[frame].locations.push_back({names[function], names[file], rows.take<uint32_t>()});
  }
  if (capture.format < 2) return;
  for (Statement callees = database.prepare("SELECT frame, function, file FROM raw_callee");
       callees.next();) {
    const std::array ids{callees.take<size_t>(), callees.take<size_t>(), callees.take<size_t>()};
    require_intact(ids[0] < capture.frames.size() && std::max(ids[1], ids[2]) < names.size(),
                   "a callee has no frame or no name");
    capture.frames[ids[0]].callee = {names[ids[1]], names[ids[2]]};
  }
}

void read_nodes(Database& database, Capture& capture) {
  std::vector<base::StackNode>& nodes = capture.nodes;
  std::vector<int64_t> frames;
  Statement chains = database.prepare("SELECT first_node, parent, frames FROM raw_chain ORDER BY first_node");
  while (chains.next()) {
    require_intact(chains.take<size_t>() == nodes.size(), "a stack is missing");
    auto parent = chains.take<size_t>();
    require_intact(parent < nodes.size(), "a stack comes before its caller");
    chains.read(frames);
    for (const int64_t frame : frames) {
      require_intact(static_cast<size_t>(frame) < capture.frames.size(), "a stack has an unknown frame");
      nodes.push_back({static_cast<StackId>(parent), static_cast<FrameId>(frame)});
      parent = nodes.size() - 1;
    }
  }
}

void validate(const Look& look) {
  constexpr size_t kMaxDepth = 100;
  std::vector<size_t> depths;
  for (const Holder& holder : look.holders) {
    require_intact(!holder.parent || *holder.parent < depths.size(), "a holder comes before its parent");
    depths.push_back(holder.parent ? depths[*holder.parent] + 1 : 0);
    require_intact(depths.back() <= kMaxDepth, "a holder's path is too long");
    require_intact(holder.kind <= HolderKind::refcount, "a holder is of no known kind");
    require_intact(holder.also_reached_from.value_or(0) < look.holders.size(),
                   "a holder refers to an unknown one");
  }
  for (const HolderSite& site : look.sites)
    require_intact(site.holder < look.holders.size(), "a site has no holder");
}

void validate(const TensorRoles& roles) {
  for (const RoleMoment& moment : roles.moments)
    require_intact(moment.kind <= RoleMoment::Kind::course, "a moment is of no known kind");
  for (const StepTensor& tensor : roles.step) {
    require_intact(tensor.role <= TensorRole::other && tensor.part <= RoleMoment::Kind::optimizer,
                   "a tensor has no known role");
    require_intact(!tensor.module || *tensor.module < roles.modules.size(), "a tensor has an unknown module");
    require_intact(
        tensor.first_moment <= roles.step.size() && tensor.last_moment.value_or(0) <= roles.step.size(),
        "a tensor lies outside its step");
  }
}

void validate(Process& process, size_t node_count) {
  for (const TensorRoles& roles : process.roles) validate(roles);
  for (const GpuMemory& gpu : process.gpus) {
    require_intact(gpu.detail <= CacheDetail::pools, "a cache is of no known kind");
    for (const CacheEvent& event : gpu.events)
      require_intact(event.action <= CacheEvent::Action::out_of_memory, "an event is of no known kind");
  }
  for (const Look& look : process.looks.kept) validate(look);
  for_each_stack(process, [&](StackId& stack) {
    require_intact(index_of(stack) < node_count, "a figure belongs to an unknown stack");
  });
  require_intact(!process.parent || *process.parent < process.id, "a process comes before its parent");
  require_intact(process.ending <= Ending::detached, "a process has no known ending");
  require_intact(process.named_heaps.size() >= process.devices.size(), "a device has no heap");
  require_intact(std::ranges::none_of(process.named_heaps, &Heap::is_host), "there are two host heaps");
  require_intact(!process.limit_met || process.limit_met->kind <= LimitMet::Kind::overcommit,
                 "a limit is of no known kind");
  if (process.peak_snapshot) {
    for (const ResidentFile& file : process.peak_snapshot->files) {
      require_intact(file.part <= RssPart::untracked, "a file is in no known part of RSS");
    }
  }
  for (const Span& span : process.trace.spans) {
    require_intact(span.kind <= Span::Kind::device_other, "a span is of no known kind");
    require_intact(span.kind <= Span::Kind::phase || span.device < process.devices.size(),
                   "a span is on an unknown device");
  }
}

void read_host_heap(RowReader& rows, Process& process) {
  std::vector<StackTotals>& stacks = process.host.stacks;
  rows.read_stack_table<layout::StackCounts>(layout::kStackTotalTable, process.id, [&](const auto& row) {
    stacks.push_back({row.stack, {row.allocations, row.allocated_bytes, row.peak_bytes, 0, row.temporary}});
  });
  stacks.shrink_to_fit();
  auto row = stacks.begin();
  rows.read_stack_table<layout::LiveStack>(layout::kLiveStackTable, process.id, [&](const auto& held) {
    row = std::ranges::find(row, stacks.end(), held.stack, &StackTotals::stack);
    require_intact(row != stacks.end(), "a stack holds blocks that it never allocated");
    row->totals.leaked_bytes = held.bytes;
    row->totals.leaked_blocks = held.blocks;
  });
  for (const TimelinePoint& point : process.timeline)
    process.host.timeline.push_back({point.time_ns, point.live_bytes});
}

void read_processes(Database& database, std::span<const std::string> names, const ReadOptions& options,
                    Capture& capture) {
  RowReader rows(database, capture.format, options);
  std::optional<Run> run;
  rows.read_list("raw_run", ProcessId{}, 0, run);
  require_intact(run.has_value(), "the run is missing");
  capture.run = std::move(*run);

  const auto count = static_cast<size_t>(database.integer("SELECT count(*) FROM raw_process"));
  for (size_t index = 0; index < count; ++index) {
    const auto id = static_cast<ProcessId>(index);
    rows.read_list("raw_process", id, 0, capture.processes);
    require_intact(capture.processes.size() == index + 1, "a process is missing");
    Process& process = capture.processes.back();
    process.id = id;
    read_host_heap(rows, process);
    if (process.peak_snapshot) {
      rows.read_stack_table<ResidentStack>(layout::kResidentStackTable, id, [&](const auto& row) {
        process.peak_snapshot->stacks.push_back(row);
      });
    }
    std::vector<layout::SpanBlock> spans;
    rows.read_list(layout::kSpanTable, id, 0, spans);
    process.trace.spans = unpack_spans(spans, names);
    if (capture.format == 1) migrate_format_1(database, process);
    validate(process, capture.nodes.size());
  }
}

void visit_stacks(auto& row, const std::function<void(StackId&)>& visit) {
  if constexpr (requires { row.stack; }) visit(row.stack);
  if constexpr (requires { row.stack_ids; }) {
    require_intact(row.stack_ids.size() == row.changes.size(), "a change has no stack");
    for (uint64_t& id : row.stack_ids) {
      auto stack = static_cast<StackId>(id);
      visit(stack);
      id = index_of(stack);
    }
  }
  layout::for_each_list(row, [&](std::string_view, auto& list) {
    for (auto& owned : layout::rows_of(list)) visit_stacks(owned, visit);
  });
}

}  // namespace

Capture read(const std::filesystem::path& path, const ReadOptions& options) {
  Database database = open_read_only(path);
  try {
    // A view that poses as one of the tables could run for ever.
    sqlite3_db_config(database.get(), SQLITE_DBCONFIG_ENABLE_VIEW, 0, nullptr);
    Capture capture{.modules = {{}}, .nodes = {{}}};
    capture.format = static_cast<int>(database.integer("PRAGMA user_version"));
    require_intact(capture.format >= 1, "it names no format");
    // The tables come with the first commit.
    if (database.integer("PRAGMA page_count") == 1) return capture;
    read_modules(database, capture);
    const std::vector<std::string> names = read_names(database);
    read_frames(database, names, capture);
    read_nodes(database, capture);
    read_processes(database, names, options, capture);
    return capture;
  } catch (const SqlError& error) {
    throw read_failure(path, error);
  }
}

void for_each_stack(Process& process, const std::function<void(StackId&)>& visit) {
  for (StackTotals& row : process.host.stacks) visit(row.stack);
  if (process.peak_snapshot) {
    for (ResidentStack& row : process.peak_snapshot->stacks) visit(row.stack);
  }
  visit_stacks(process, visit);
}

}  // namespace memtally::capture
