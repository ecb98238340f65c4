// Which of a process's tensors have roles worth showing, and how its modules nest.
#pragma once

#include <string>
#include <vector>

#include "capture/model/model.hpp"

namespace memtally::analysis {

using capture::RoleBytes;
using capture::TensorRole;
using capture::TensorRoles;

/// The memories in which a model was found: the devices first, and the fullest first among those.
std::vector<const TensorRoles*> model_memories(const capture::Process& process);

/// The highest total of all roles.
uint64_t tensor_peak_bytes(const TensorRoles& roles);
TensorRole largest_role(const RoleBytes& bytes);
/// "optimizer state".
std::string_view role_label(TensorRole role);
/// "3.00 GiB of activations and 1.00 GiB of parameters": the few largest.
std::string roles_text(const RoleBytes& bytes);

struct ModuleNode {
  const capture::ModuleRoles* module = nullptr;
  std::vector<ModuleNode> children;
};
/// A tree for each model, in the order of the modules' definition.
std::vector<ModuleNode> module_trees(const TensorRoles& roles);

/// Modules that do not overlap, largest first. One that has over half of all is replaced by those in it.
std::vector<const capture::ModuleRoles*> leading_modules(const TensorRoles& roles);

}  // namespace memtally::analysis
