#include "analysis/stacks/imports.hpp"

#include <absl/container/flat_hash_map.h>

namespace memtally::analysis {
namespace {

void add_row(capture::StackTotals& sum, const capture::StackTotals& row) { sum.totals += row.totals; }

void add_row(capture::ResidentStack& sum, const capture::ResidentStack& row) {
  sum.requested_bytes += row.requested_bytes;
  sum.resident_bytes += row.resident_bytes;
}

template <class Row>
void fold_rows(std::vector<Row>& rows, auto target_of) {
  std::vector<Row> folded;
  absl::flat_hash_map<StackId, size_t> positions;
  for (Row row : rows) {
    row.stack = target_of(row.stack);
    if (const auto [known, is_new] = positions.try_emplace(row.stack, folded.size()); is_new) {
      folded.push_back(row);
    } else {
      add_row(folded[known->second], row);
    }
  }
  folded.shrink_to_fit();
  rows = std::move(folded);
}

}  // namespace

ImportFolder::Stage ImportFolder::next_stage(Stage stage, const Symbol& symbol) {
  // A marker would be lost from the site.
  if (symbol.role == Role::marker) return Stage::outside;
  if (symbol.role == Role::user && (stage == Stage::outside || !symbol.is_generated()))
    return Stage::in_users_code;
  if (stage == Stage::in_users_code && symbol.role == Role::import) return Stage::importing;
  const bool is_module = symbol.role == Role::library && symbol.function == "<module>";
  return stage == Stage::importing && is_module ? Stage::imported : stage;
}

void ImportFolder::fold(const Stacks& stacks, capture::Process& process) {
  const auto& nodes = stacks.nodes();
  for (size_t node = places_.size(); node < nodes.size(); ++node) {
    const Place above = places_[index_of(nodes[node].parent)];
    Stage stage = above.stage;
    for (const Symbol* symbol : stacks.symbols_of(nodes[node].frame)) stage = next_stage(stage, *symbol);
    const bool is_inside = stage == Stage::imported && above.stage == Stage::imported;
    places_.push_back({stage, is_inside ? above.target : static_cast<StackId>(node)});
  }
  const auto target_of = [&](StackId stack) { return places_[index_of(stack)].target; };
  fold_rows(process.host.stacks, target_of);
  if (process.peak_snapshot) fold_rows(process.peak_snapshot->stacks, target_of);
}

}  // namespace memtally::analysis
