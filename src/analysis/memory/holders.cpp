#include "analysis/memory/holders.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "analysis/units.hpp"

namespace memtally::analysis {

using capture::Holder;
using capture::HolderKind;

HolderTree::HolderTree(const capture::Look& look)
    : look_(look),
      bytes_from_(look.holders.size()),
      children_(look.holders.size()),
      stacks_(look.holders.size()) {
  const auto count = static_cast<uint32_t>(look.holders.size());
  for (uint32_t step = count; step-- > 0;) {
    const Holder& holder = look.holders[step];
    bytes_from_[step] += holder.bytes;
    (holder.parent ? bytes_from_[*holder.parent] : total_bytes_) += bytes_from_[step];
  }
  for (const capture::HolderSite& site : look.sites) stacks_[site.holder].push_back({site.stack, site.bytes});

  std::vector<size_t> holding_of(count);
  std::vector<uint64_t> possible_bytes(count);
  for (uint32_t step = 0; step < count; ++step) {
    const Holder& holder = look.holders[step];
    (holder.parent ? children_[*holder.parent] : roots_).push_back(step);
    const bool is_value = holder.parent && !look.holders[*holder.parent].parent;
    // A name that begins with an underscore is a library's own business.
    const bool is_public = !holder.name.empty() && !holder.name.starts_with('_');
    is_single_.push_back(!holder.parent
                             ? holder.kind == HolderKind::held && !holder.name.empty()
                             : is_single_[*holder.parent] && holder.objects == 1 && (is_value || is_public));
    if (is_variable(step)) holdings_.push_back({step, holder.kind, title(step), holder.is_users});
    holding_of[step] = is_variable(step) ? holdings_.size() - 1 : holding_of[*holder.parent];
    Holding& holding = holdings_[holding_of[step]];
    holding.bytes += holder.bytes;
    holding.is_possible =
        (possible_bytes[holding_of[step]] += holder.is_possible ? holder.bytes : 0) > holding.bytes / 2;
    holding.stacks.insert(holding.stacks.end(), stacks_[step].begin(), stacks_[step].end());
  }
  const auto weight = [&](uint32_t step) { return bytes_from_[step]; };
  std::ranges::stable_sort(roots_, std::greater{}, weight);
  for (std::vector<uint32_t>& children : children_)
    std::ranges::stable_sort(children, std::greater{}, weight);
  std::erase_if(holdings_, [](const Holding& holding) { return holding.bytes == 0; });
  std::ranges::stable_sort(holdings_, std::greater{}, &Holding::bytes);
}

bool HolderTree::is_variable(uint32_t step) const {
  const Holder& holder = look_.holders[step];
  return !holder.parent || (is_single_[step] && !holder.name.empty());
}

std::string HolderTree::title(uint32_t step) const {
  std::string name;
  const Holder* holder = &look_.holders[step];
  for (; holder->parent; holder = &look_.holders[*holder->parent]) {
    if (!holder->name.empty()) name.insert(0, "." + holder->name);
  }
  if (holder->kind == HolderKind::lost) return "lost: " + holder->scope;
  return holder->name.empty() ? holder->scope : fmt::format("{}{}, {}", holder->name, name, holder->scope);
}

std::vector<std::string> HolderTree::path(uint32_t step) const {
  std::vector<std::string> texts;
  for (std::optional next = step; next; next = look_.holders[*next].parent) {
    const Holder& holder = look_.holders[*next];
    for (const std::string* text : {&holder.type, &holder.name, &holder.scope}) {
      if (!text->empty()) texts.push_back(*text);
    }
  }
  std::ranges::reverse(texts);
  return texts;
}

std::string HolderTree::objects_text(uint32_t step) const {
  const Holder& holder = look_.holders[step];
  const bool is_noun = holder.type == capture::kBlockStep || holder.type == capture::kBufferStep ||
                       holder.type == capture::kMappingStep;
  const bool is_first_guess = holder.is_possible && !look_.holders[*holder.parent].is_possible;
  return (is_first_guess ? "possibly " : "") + (is_noun ? count_text(holder.objects, holder.type)
                                                : holder.objects == 1 || holder.type == capture::kAutogradStep
                                                    ? holder.type
                                                    : count_text(holder.objects) + " " + holder.type);
}

std::string HolderTree::label(uint32_t step) const {
  const Holder& holder = look_.holders[step];
  if (!holder.parent) return holder.scope.empty() ? "small variables" : title(step);
  return (holder.name.empty() ? "" : holder.name + ": ") + objects_text(step);
}

std::string HolderTree::chain(const Holding& holding) const {
  std::string text = look_.holders[holding.step].parent ? objects_text(holding.step) : "";
  for (uint32_t step = holding.step;;) {
    const auto next =
        std::ranges::find_if(children_[step], [&](uint32_t child) { return !is_variable(child); });
    if (next == children_[step].end() || bytes_from_[*next] < holding.bytes / 4) return text;
    step = *next;
    // A plain block on the way says nothing.
    const bool leads_on = !children_[step].empty() && bytes_from_[children_[step][0]] >= holding.bytes / 4;
    if (look_.holders[step].type == capture::kBlockStep && leads_on && !look_.holders[step].is_possible)
      continue;
    text += (text.empty() ? "" : " → ") + label(step);
  }
}

std::optional<Holding> holder_of(const Job& job, const Process& process, const Site& site, uint64_t bytes,
                                 size_t depth) {
  Sites sites(job.stacks, depth);
  for (const capture::Look& look : process.looks.kept) {
    const HolderTree tree(look);
    const Holding* best = nullptr;
    uint64_t best_bytes = 0, all_bytes = 0;
    for (const Holding& holding : tree.holdings()) {
      uint64_t own_bytes = 0;
      for (const StackValue& each : holding.stacks)
        own_bytes += sites.site(each.stack).frames == site.frames ? each.value : 0;
      all_bytes += own_bytes;
      if (own_bytes <= best_bytes || holding.title.empty()) continue;
      best = &holding;
      best_bytes = own_bytes;
    }
    if (best && best_bytes > all_bytes / 2 && best_bytes >= bytes / 4) return *best;
  }
  return {};
}

}  // namespace memtally::analysis
