// The sections on who holds the memory.
#include "analysis/memory/holders.hpp"

#include <fmt/core.h>

#include <numeric>

#include "analysis/memory/growers.hpp"
#include "report/sections/sections.hpp"

namespace memtally::report {
namespace {

using analysis::HolderTree;
using analysis::Holding;

std::string look_note(const Subject& subject, const capture::Look& look) {
  return fmt::format("{}after {}, with {} live; the program paused for {}",
                     look.is_requested ? "as asked " : "", subject.time_text(look.time_ns),
                     bytes_text(look.live_bytes), duration_text(look.pause_ns));
}

std::vector<std::string> look_remarks(const Subject& subject, const capture::Look& look,
                                      const HolderTree& tree) {
  std::vector<std::string> remarks;
  if (!look.partial_reason.empty()) {
    remarks.push_back(fmt::format("The look was partial, as {}.", look.partial_reason));
    if (look.unreached_bytes != 0)
      remarks.back() +=
          fmt::format(" It found no path to {}, which need not be lost.", bytes_text(look.unreached_bytes));
  }
  const uint64_t searched = tree.total_bytes() + look.unreached_bytes;
  if (searched + analysis::kMiB < look.live_bytes - look.live_bytes / 10) {
    remarks.push_back(
        fmt::format("The other {} is in the arenas of allocators inside the program, and has no holders.",
                    bytes_text(look.live_bytes - searched)));
  }
  const uint64_t peak = subject.process.host.totals.peak_bytes;
  if (!look.is_requested && look.live_bytes < peak - peak / 4)
    remarks.push_back(fmt::format(
        "No look came nearer to the peak of {}. memtally.look() takes one at a line of your choice.",
        bytes_text(peak)));
  return remarks;
}

/// "allocated under f (a.c:3)", with the shares if several lines matter.
std::string origin_text(const Subject& subject, const Holding& holding) {
  const std::vector<analysis::StackValue>& stacks = holding.stacks;
  const std::vector<analysis::Owner> sites = analysis::owners(subject.job().stacks, {stacks}, 1);
  if (sites.empty()) return "";
  const uint64_t whole = analysis::total_of(stacks);
  const auto is_all = [&](const analysis::Owner& owner) { return first_value(owner) >= whole - whole / 10; };
  if (const auto longer = analysis::owners(subject.job().stacks, {stacks}, subject.extent.depth);
      is_all(longer[0]))
    return "allocated in " + longer[0].site.text();
  if (is_all(sites[0])) return "allocated in " + sites[0].site.head();
  // Everything is under the program's outermost line.
  const analysis::Symbol* caller = analysis::common_caller(subject.job().stacks, stacks);
  constexpr size_t kMaxFrames = 1000;
  if (caller && caller != analysis::site_of(subject.job().stacks, sites[0].stack, kMaxFrames).frames.back())
    return "allocated under " + caller->text();
  std::string text = "allocated in ";
  for (size_t i = 0; i < std::min<size_t>(2, sites.size()); ++i)
    text += fmt::format("{}{} ({})", i == 0 ? "" : ", ", sites[i].site.head(),
                        share_text(first_value(sites[i]), whole));
  return text + (sites.size() > 2 ? ", …" : "");
}

void add_subtree(Table& table, const Subject& subject, const HolderTree& tree, uint32_t step, size_t depth) {
  const auto sites = analysis::owners(subject.job().stacks, {tree.stacks(step)}, subject.extent.depth);
  table.rows.push_back({{tree.bytes_from(step)},
                        {.value = tree.label(step), .depth = depth},
                        {tree[step].bytes},
                        sites.empty() ? Cell() : Cell{sites[0].site}});
  for (const uint32_t child : tree.children(step)) add_subtree(table, subject, tree, child, depth + 1);
}

}  // namespace

Table holders_table(const Subject& subject, const capture::Look& look) {
  const HolderTree tree(look);
  Table table{"Holders", look_note(subject, look), {{"", "", Kind::bytes}, {"", "", Kind::name}}};
  uint64_t rest = tree.total_bytes();
  size_t shown = 0;
  for (const Holding& holding : tree.holdings()) {
    // What a library keeps for itself is shown only if it matters, and so is the little that every Python
    // leaks.
    const uint64_t least =
        tree.total_bytes() / (holding.is_users || holding.kind == capture::HolderKind::lost ? 100 : 10);
    if (holding.title.empty() || shown == subject.extent.rows_or(kManyRows) ||
        (!subject.extent.rows && holding.bytes < least))
      continue;
    rest -= holding.bytes;
    table.rows.push_back({{holding.bytes}, {holding.title}});
    // The lesser ones get a line each.
    if (shown++ >= 2 && holding.bytes < tree.total_bytes() / 10 && !subject.extent.wants_more()) continue;
    const auto& other = tree[holding.step].also_reached_from;
    for (const std::string& line : {tree.chain(holding), origin_text(subject, holding),
                                    other ? "also reached from " + tree.label(*other) : ""}) {
      if (!line.empty()) table.rows.push_back({{}, {.value = line, .depth = 1}});
    }
  }
  if (rest != 0)
    table.rows.push_back({{rest},
                          {std::string(shown == 0 ? "many small variables, and those of libraries"
                                                  : "… smaller variables, and those of libraries")}});
  table.remarks = look_remarks(subject, look, tree);
  return table;
}

Table holder_tree_table(const Subject& subject, const capture::Look& look) {
  const HolderTree tree(look);
  Table table{look.is_requested ? "Holders, as asked" : "Holders",
              look_note(subject, look),
              {{"holds", "", Kind::bytes, Column::bar},
               {"path", "", Kind::tree},
               {"itself", "", Kind::bytes, Column::sparse},
               {"", "", Kind::site}},
              "",
              StackMetric::peak};
  for (const uint32_t root : tree.children()) add_subtree(table, subject, tree, root, 0);
  table.remarks = look_remarks(subject, look, tree);
  return table;
}

Table holder_paths_table(const Subject& subject, const capture::Look& look) {
  const HolderTree tree(look);
  Table table{.columns = {{"", "bytes"},
                          {"", "count"},
                          {"", "kind"},
                          {"", "path"},
                          {"", "possible"},
                          {"", "sites"},
                          {"", "site_bytes"}}};
  std::vector<uint32_t> steps(look.holders.size());
  std::iota(steps.begin(), steps.end(), 0);
  std::erase_if(steps, [&](uint32_t step) { return tree[step].bytes == 0; });
  std::ranges::stable_sort(steps, std::greater{}, [&](uint32_t step) { return tree[step].bytes; });
  table.add_rows(steps, kEveryRow, [&](uint32_t step) {
    std::vector<std::string> places;
    std::vector<uint64_t> bytes;
    for (const analysis::Owner& owner : analysis::owners(subject.job().stacks, {tree.stacks(step)}, 1)) {
      const size_t index = std::ranges::find(places, owner.site.place()) - places.begin();
      if (index == places.size()) places.push_back(owner.site.place());
      bytes.resize(places.size());
      bytes[index] += first_value(owner);
    }
    const capture::Holder& holder = tree[step];
    return Row{{holder.bytes},
               {holder.blocks},
               {std::string(capture::kHolderKindNames[static_cast<size_t>(holder.kind)])},
               {tree.path(step)},
               {holder.is_possible},
               {places},
               {bytes}};
  });
  return table;
}

std::string no_look_text(const capture::Run& run, const Process& process) {
  if (!process.looks.failure.empty()) return "a look for holders was skipped: " + process.looks.failure;
  const bool was_expected = !run.look_directory.empty() && process.not_recorded.empty() &&
                            process.ending != capture::Ending::running;
  return was_expected && process.looks.kept.empty()
             ? "there was no look for holders, as the process ended too soon"
             : "";
}

}  // namespace memtally::report
