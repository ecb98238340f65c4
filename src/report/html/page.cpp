// Puts a Page into the HTML that web/inline.cmake assembles.
//
// Each view and each graph is packed on its own (JSON, gzip, base64), so the browser unpacks only what it
// shows. Base64 has no character that means anything in HTML, so no name from the program reaches the parser.
#include "report/html/page.hpp"

#include <absl/container/flat_hash_map.h>
#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>

#include <algorithm>
#include <functional>
#include <sstream>

#include "analysis/stacks/names.hpp"
#include "report/gzip.hpp"
#include "report/json/json_support.hpp"
#include "report/printable.hpp"
#include "report/text/wrap.hpp"

namespace memtally::report::page {
namespace {

using json::array_of;
using json::Json;

constexpr char kTemplate[] =
#include "page_template.inc"
    ;
constexpr std::string_view kDataMark = "{{data}}";

std::string packed(const Json& value) {
  std::ostringstream bytes;
  GzipWriter gzip(bytes);
  gzip.write(json::dumped(value, -1));
  gzip.finish();
  return absl::Base64Escape(bytes.str());
}

/// The frames of all graphs, each once.
class FrameList {
 public:
  /// In a comparison a node stands for all lines of its function, and for all unnamed frames of a module.
  explicit FrameList(bool is_comparison) : is_comparison_(is_comparison) {}

  size_t index_of(const analysis::Symbol* symbol) {
    const auto [entry, is_new] = indices_.try_emplace(symbol, frames_.size());
    if (is_new) {
      analysis::Symbol shown = *symbol;
      if (shown.kind == capture::FrameKind::python) shown.name = shown.function;
      if (is_comparison_) {
        shown.line = 0;
        if (shown.kind != capture::FrameKind::python) shown.name = shown.function = symbol->stable_name();
      }
      frames_.push_back({brief(shown.text()), kind_of(shown), brief(shown.name),
                         brief(shown.file.empty() ? shown.module : shown.file), shown.line});
    }
    return entry->second;
  }
  const Json& frames() const { return frames_; }

 private:
  /// A template's name can run to many kilobytes.
  static std::string brief(const std::string& text) { return shortened(printable(text), 400); }

  static std::string_view kind_of(const analysis::Symbol& symbol) {
    if (symbol.role == analysis::Role::user) return "own";
    if (symbol.role == analysis::Role::marker) return "marker";
    if (is_plumbing(symbol.role)) return "plumbing";
    return symbol.kind == capture::FrameKind::python ? "python" : "native";
  }

  bool is_comparison_;
  absl::flat_hash_map<const analysis::Symbol*, size_t> indices_;
  Json frames_ = Json::array();
};

/// In columns, which compress well. A parent is given by how far back it lies.
Json flame_json(const analysis::Flame& flame, bool with_old, FrameList& frames) {
  std::vector<uint64_t> back, frame, self, old_self;
  for (const analysis::CallTree::Node& node : flame.tree.nodes) {
    back.push_back(back.size() - node.parent);
    frame.push_back(node.symbol != nullptr ? frames.index_of(node.symbol) : 0);
    self.push_back(node.self);
    if (with_old) old_self.push_back(node.old_self);
  }
  return {
      {"back", back}, {"frame", frame}, {"self", self}, {"oldSelf", old_self}, {"pruned", flame.is_pruned}};
}

Json graph_json(const Graph& graph, bool with_old, FrameList& frames) {
  const Json flames = array_of(graph.flames, [&](const analysis::FlamePair& pair) {
    return Json::array(
        {flame_json(pair.top_down, with_old, frames), flame_json(pair.inverted, with_old, frames)});
  });
  const analysis::StackMetricInfo& metric = info(graph.metric);
  return {{"metric", metric.name},
          {"description", metric.description},
          {"unit", unit_name(metric.unit)},
          {"estimated", graph.estimated},
          {"flames", packed(flames)}};
}

/// The classes of tables.css, one for each text that the column has.
std::vector<std::string_view> classes_of(const Column& column) {
  switch (column.kind) {
    case Kind::change:
      return {"change"};
    case Kind::label:
      return {"text"};
    case Kind::name:
      return {"code"};
    case Kind::frame:
      return {"site"};
    case Kind::aside:
      return {"faint"};
    case Kind::site:
      return {"site", "source", "code", "faint"};
    case Kind::trend:
      return {"trend"};
    case Kind::tree:
      return {"tree"};
    default:
      return {(column.flags & Column::bar) != 0 || column.kind == Kind::share ? "bar" : "number"};
  }
}

std::string capitalised(std::string text) {
  if (!text.empty()) text[0] = absl::ascii_toupper(text[0]);
  return printable(text);
}

std::string source_of(const Cell& cell) {
  const auto* site = std::get_if<analysis::Site>(&cell.value);
  return site != nullptr ? cut_off(printable(site->frames[0]->source_line()), 160) : "";
}

/// Draws any section, for tables.js.
Json table_json(const Table& table, std::span<const View> views, size_t rows_with_source = 20) {
  constexpr std::array kSiteTitles = {"Where", "Source", "Through", "Called from"};
  Json columns = Json::array();
  Json rows(table.rows.size(), Json::array());
  for (size_t index = 0; index < table.columns.size(); ++index) {
    const Column& column = table.columns[index];
    if ((column.flags & Column::json_only) != 0) continue;
    for (size_t part = 0; const std::string_view kind : classes_of(column))
      columns.push_back(
          {{"title", column.kind == Kind::site ? kSiteTitles[part++] : capitalised(column.title)},
           {"kind", kind}});
    for (size_t row = 0; row < table.rows.size(); ++row) {
      const Cell& cell = index < table.rows[row].size() ? table.rows[row][index] : Cell();
      std::vector<std::string> texts = cell_texts(column, cell);
      if (column.kind == Kind::site)
        texts.insert(texts.begin() + 1, row < rows_with_source ? source_of(cell) : "");
      for (const std::string& text : texts) rows[row].push_back({{"text", printable(text)}});
      Json& entry = rows[row].back();
      if (const auto number = number_in(cell)) entry["value"] = json::number(*number);
      if (column.kind == Kind::tree) entry["depth"] = cell.depth;
      if (const auto* trend = std::get_if<std::vector<uint64_t>>(&cell.value)) entry["trend"] = *trend;
      const auto view = std::ranges::find(views, cell.link, &View::heap);
      if (cell.link != nullptr && view != views.end()) entry["view"] = view - views.begin();
    }
  }
  std::string note = table.note.empty() ? table.legend : table.note + ". " + table.legend;
  for (const std::string& remark : table.remarks) note += " " + remark;
  return {{"title", table.title},
          {"note", capitalised(std::string(analysis::trimmed(note)))},
          {"metric", table.metric ? info(*table.metric).name : ""},
          {"columns", columns},
          {"rows", rows},
          {"leftOut", table.left_out}};
}

Json series_json(const Series& series) {
  return {{"label", printable(series.label)},
          {"key", series.key},
          {"stacked", series.stacked},
          {"estimated", series.estimated},
          {"times", series.times_ns},
          {"values", array_of(series.values, json::number)},
          {"holds", series.holds},
          {"isTotal", series.is_total}};
}

Json chart_json(const Chart& chart) {
  return {{"title", printable(chart.title)},
          {"note", printable(chart.note)},
          {"unit", unit_name(chart.unit)},
          {"series", array_of(chart.series, series_json)},
          {"partsTime", json::or_null(chart.parts_time_ns)},
          {"limit", json::or_null(chart.limit)}};
}

Json tile_json(const Tile& tile) {
  return {{"label", tile.label}, {"text", tile.text}, {"note", printable(tile.note)}, {"tone", tile.tone}};
}

Json advice_json(const analysis::Finding& finding) {
  return {{"id", finding.id},
          {"evidence", printable(finding.evidence)},
          {"remedy", printable(finding.remedy)},
          {"urgent", finding.urgent}};
}

Json step_json(const capture::StepMark& step) { return {{"number", step.number}, {"time", step.time_ns}}; }

/// For span.js. A stack is the number of frames that it shares with the one before, and then its others.
Json span_data_json(const SpanData& data, FrameList& frames) {
  const auto index_of = [&](const analysis::Symbol* symbol) { return frames.index_of(symbol); };
  Json stacks = Json::array();
  for (std::span<const analysis::Symbol* const> before; const SpanData::Stack& stack : data.stacks) {
    const auto shared = static_cast<size_t>(std::ranges::mismatch(before, stack.frames).in1 - before.begin());
    before = stack.frames;
    stacks.push_back({stack.site, shared, array_of(before.subspan(shared), index_of)});
  }
  Table sites{.columns = {{"", "", Kind::site}}};
  for (const analysis::Site& site : data.sites) sites.rows.push_back({{site}});
  const auto column = [&](auto field) { return array_of(data.changes, std::mem_fn(field)); };
  return {{"resolution", data.resolution_ns},
          {"floor", data.floor_bytes},
          {"estimated", data.estimated},
          {"stacks", stacks},
          {"sites", table_json(sites, {}, 100)},
          {"siteFrames",
           array_of(data.sites, [&](const analysis::Site& site) { return array_of(site.frames, index_of); })},
          {"isSiteEstimated", array_of(data.sites, std::mem_fn(&analysis::Site::is_estimate))},
          {"times", column(&SpanData::Change::time_ns)},
          {"places", column(&SpanData::Change::stack)},
          {"changes", column(&SpanData::Change::bytes)}};
}

Json view_json(const View& view, const Page& page, FrameList& frames) {
  const auto draw = [&](const Table& table) { return table_json(table, page.views); };
  const Json content = {{"command", printable(view.command)},
                        {"summary", printable(view.summary)},
                        {"notRecorded", printable(view.not_recorded)},
                        {"spanNote", view.span_note},
                        {"times", json::or_null(view.times_ns)},
                        {"tiles", array_of(view.tiles, tile_json)},
                        {"findings", array_of(view.findings, advice_json)},
                        {"charts", array_of(view.charts, chart_json)},
                        {"steps", array_of(view.steps, step_json)},
                        {"isSummed", view.is_summed},
                        {"tables", array_of(view.tables, draw)}};
  return {{"label", printable(view.label)},
          {"group", printable(view.group)},
          {"depth", view.depth},
          {"content", packed(content)},
          {"spans", view.spans ? Json(packed(span_data_json(*view.spans, frames))) : Json()},
          {"graphs", array_of(view.graphs, [&](const Graph& graph) {
             return graph_json(graph, page.is_comparison, frames);
           })}};
}

}  // namespace

void write_page(std::ostream& out, const Page& page) {
  FrameList frames(page.is_comparison);
  Json data = {{"warnings", array_of(page.warnings, printable)},
               {"estimated", page.estimated},
               {"isComparison", page.is_comparison},
               {"firstView", page.first_view},
               {"firstMetric", info(page.first_metric).name}};
  data["views"] = array_of(page.views, [&](const View& view) { return view_json(view, page, frames); });
  data["frames"] = frames.frames();

  const std::string_view html(kTemplate, sizeof kTemplate - 1);
  const size_t mark = html.find(kDataMark);
  out << html.substr(0, mark) << packed(data) << html.substr(mark + kDataMark.size());
}

}  // namespace memtally::report::page
