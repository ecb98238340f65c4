#include "probe/runtime/imports/interception.hpp"

#include <algorithm>
#include <cstring>

namespace memtally::probe::imports {

bool Interception::is_library_loaded() const {
  return library_ && LoadedModule(library_).find(hooks_[0].symbol) == library_;
}

Interception::Role Interception::consider(const LoadedModule& module) {
  const void* definition = module.find(hooks_[0].symbol);
  if (!definition) return Role::other;
  if (definition != library_ && is_library_loaded()) {
    has_second_copy_ = true;
    return Role::second_copy;
  }
  library_ = definition;
  for (size_t index = 0; index < hooks_.size(); ++index)
    originals_[index] = module.find(hooks_[index].symbol);
  return Role::library;
}

void Interception::apply(const LoadedModule& module) const {
  if (!originals_[0] || !is_library_loaded()) return;
  module.for_each_import([&](const LoadedModule::Import& import) {
    // With two copies loaded, only a slot that is already bound shows which of them it means.
    const bool is_unbound = import.may_be_lazy && !has_second_copy_ && module.contains(*import.slot);
    for (size_t index = 0; index < hooks_.size(); ++index) {
      void* original = originals_[index];
      if (original && (is_unbound || *import.slot == original) &&
          std::strcmp(import.symbol, hooks_[index].symbol) == 0)
        module.rebind(import.slot, hooks_[index].link(original));
    }
  });
}

bool Interception::is_imported_by(const LoadedModule& module) const {
  return std::ranges::all_of(hooks_, [&](const Hook& hook) { return module.imports(hook.symbol); });
}

}  // namespace memtally::probe::imports
