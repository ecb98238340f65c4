#include "analysis/training/roles.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "analysis/units.hpp"

namespace memtally::analysis {
namespace {

/// By a model and a path in it.
using ModulesInside =
    std::multimap<std::pair<std::string_view, std::string_view>, const capture::ModuleRoles*>;

ModuleNode module_tree(const capture::ModuleRoles& module, ModulesInside& inside, int depth) {
  constexpr int kMaxDepth = 64;
  ModuleNode node{&module};
  const ModulesInside::key_type key(module.model, module.name);
  for (auto child = inside.lower_bound(key);
       depth < kMaxDepth && child != inside.end() && child->first == key; child = inside.lower_bound(key)) {
    node.children.push_back(module_tree(*inside.extract(child).mapped(), inside, depth + 1));
  }
  return node;
}

uint64_t module_weight(const capture::ModuleRoles* module) { return module->peak_bytes.total(); }

void add_leading(const ModuleNode& node, uint64_t whole, std::vector<const capture::ModuleRoles*>& leading) {
  if (node.children.empty() || module_weight(node.module) <= whole / 2) return leading.push_back(node.module);
  for (const ModuleNode& child : node.children) add_leading(child, whole, leading);
}

}  // namespace

std::vector<const TensorRoles*> model_memories(const capture::Process& process) {
  std::vector<const TensorRoles*> found;
  for (const TensorRoles& roles : process.roles) {
    if (roles.peak_bytes.of(TensorRole::parameters) + roles.peak_bytes.of(TensorRole::activations) +
            roles.peak_bytes.of(TensorRole::optimizer) >
        0)
      found.push_back(&roles);
  }
  std::ranges::stable_sort(found, std::greater{}, [](const TensorRoles* roles) {
    return std::pair(!roles->device.empty(), tensor_peak_bytes(*roles));
  });
  return found;
}

uint64_t tensor_peak_bytes(const TensorRoles& roles) {
  const capture::RoleMoment* peak = roles.moment(capture::RoleMoment::Kind::peak);
  return peak != nullptr ? peak->bytes.total() : 0;
}

TensorRole largest_role(const RoleBytes& bytes) {
  return static_cast<TensorRole>(std::max_element(bytes.begin(), bytes.end()) - bytes.begin());
}

std::string_view role_label(TensorRole role) {
  return role == TensorRole::optimizer ? "optimizer state"
         : role == TensorRole::other   ? "other tensors"
                                       : capture::kRoleNames[static_cast<size_t>(role)];
}

std::string roles_text(const RoleBytes& bytes) {
  std::vector<std::string> parts;
  for (RoleBytes left = bytes; parts.size() < 3 && left.of(largest_role(left)) > bytes.total() / 10;) {
    const TensorRole role = largest_role(left);
    parts.push_back(fmt::format("{} of {}", bytes_text(std::exchange(left.of(role), 0)), role_label(role)));
  }
  std::string text;
  for (const std::string& part : parts)
    text += (text.empty() ? "" : &part == &parts.back() ? " and " : ", ") + part;
  return text;
}

std::vector<ModuleNode> module_trees(const TensorRoles& roles) {
  ModulesInside inside;
  for (const capture::ModuleRoles& module : roles.modules) {
    const std::string_view name = module.name;
    const size_t dot = name.rfind('.');
    if (!name.empty()) inside.insert({{module.model, name.substr(0, dot == name.npos ? 0 : dot)}, &module});
  }
  std::vector<ModuleNode> trees;
  for (const capture::ModuleRoles& module : roles.modules) {
    if (module.name.empty()) trees.push_back(module_tree(module, inside, 0));
  }
  return trees;
}

std::vector<const capture::ModuleRoles*> leading_modules(const TensorRoles& roles) {
  const std::vector<ModuleNode> trees = module_trees(roles);
  uint64_t whole = 0;
  for (const ModuleNode& tree : trees) whole += module_weight(tree.module);
  std::vector<const capture::ModuleRoles*> leading;
  for (const ModuleNode& tree : trees) add_leading(tree, whole, leading);
  std::ranges::stable_sort(leading, std::greater{}, module_weight);
  return leading;
}

}  // namespace memtally::analysis
