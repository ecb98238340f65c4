// The paths of a process's PyTorch modules, by the addresses of their objects.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <optional>
#include <string>
#include <vector>

#include "wire/torch_events.hpp"

namespace memtally::collect {

class ModuleNames {
 public:
  using Index = uint32_t;
  struct Module {
    std::optional<Index> parent;  ///< It comes before its children.
    std::string model;
    std::string path;
    std::string type;
  };

  void on(const wire::ModuleSeen& seen);
  std::optional<Index> index_of(uint64_t object) const;
  const std::vector<Module>& all() const { return modules_; }
  /// Rises whenever the program begins to send a model.
  uint64_t model_number() const { return model_number_; }

 private:
  /// The tensors of any further module go to the one that it is in.
  static constexpr size_t kMaxModules = 50'000;

  struct Object {
    Index index = 0;
    uint64_t model_number = 0;
  };

  std::vector<Module> modules_;
  /// By the parent, and the name in that. A model's name is its class.
  absl::flat_hash_map<std::pair<std::optional<Index>, std::string>, Index> by_name_;
  absl::flat_hash_map<uint64_t, Object> objects_;
  uint64_t model_number_ = 0;
};

}  // namespace memtally::collect
