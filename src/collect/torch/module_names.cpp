#include "collect/torch/module_names.hpp"

#include "collect/heap/named_heaps.hpp"

namespace memtally::collect {

void ModuleNames::on(const wire::ModuleSeen& seen) {
  if (seen.parent == 0) {
    ++model_number_;
    if (objects_.size() > 4 * kMaxModules) objects_.clear();  // Most of them are dead.
  }
  if (const auto known = objects_.find(seen.id); known != objects_.end()) {
    // A module that a model has twice goes by its first name. One that is called alone, as checkpointing
    // does, keeps its place in its model.
    const bool is_repeat = std::exchange(known->second.model_number, model_number_) == model_number_;
    if (is_repeat || (seen.parent == 0 && modules_[known->second.index].type == seen.type)) return;
  }
  const std::optional<Index> parent = index_of(seen.parent);
  if ((seen.parent != 0 && !parent) || objects_.size() > 8 * kMaxModules) return;
  std::pair key(parent, label_from(parent ? seen.name : seen.type));
  auto found = by_name_.find(key);
  if (found == by_name_.end() && modules_.size() < kMaxModules) {
    const std::string outer = parent ? modules_[*parent].path : "";
    modules_.push_back({parent, parent ? modules_[*parent].model : key.second,
                        !parent ? "" : label_from(outer.empty() ? key.second : outer + "." + key.second),
                        label_from(seen.type)});
    found = by_name_.emplace(std::move(key), modules_.size() - 1).first;
  }
  if (found != by_name_.end() || parent)
    objects_[seen.id] = {found != by_name_.end() ? found->second : *parent, model_number_};
}

std::optional<ModuleNames::Index> ModuleNames::index_of(uint64_t object) const {
  const auto found = objects_.find(object);
  return found == objects_.end() ? std::nullopt : std::optional(found->second.index);
}

}  // namespace memtally::collect
