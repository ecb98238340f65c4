// References between pieces of memory, and how sure each is.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/functional/function_ref.h>

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace memtally::holders {

/// The best comes first.
enum class Evidence : uint8_t {
  decoded,      ///< A field that is known to hold a reference.
  object_word,  ///< Another word of a Python object that has the address of a Python object.
  pointer,      ///< A word that has the address of a block's start.
  interior,     ///< A word that has an address inside a block.
  raw,          ///< A word in memory that may not be in use, such as a stack.
};

enum class NameId : uint32_t { none };

class Names {
 public:
  NameId intern(std::string_view text) {
    const auto [entry, is_new] = ids_.try_emplace(std::string(text), static_cast<NameId>(texts_.size()));
    if (is_new) texts_.emplace_back(text);
    return entry->second;
  }
  const std::string& text(NameId id) const { return texts_[static_cast<size_t>(id)]; }

 private:
  absl::flat_hash_map<std::string, NameId> ids_{{"", NameId::none}};
  std::vector<std::string> texts_{""};
};

struct Edge {
  uint64_t address = 0;
  Evidence evidence{};  ///< At best. It is worse if the address turns out not to be a node's start.
  NameId name{};
  /// The target belongs to the source, as the items of a list do. The source gives its edges too.
  bool is_part = false;
};
using EdgeVisitor = absl::FunctionRef<void(const Edge&)>;

struct Variable {
  NameId scope{};  ///< Such as "a local of main() in train.py".
  NameId name{};
};

/// Where the search starts.
struct Root {
  bool is_users = false;
  Evidence evidence{};
  /// All that the roots of one stage lead to is taken before the next stage begins.
  uint32_t stage = 0;
  /// Its one word, or else the range in which its words lie.
  uint64_t value = 0;
  uint64_t begin = 0;
  uint64_t end = 0;
  Variable variable;
  /// If set, it gives the variable that has the word at an address.
  std::function<Variable(uint64_t)> variable_at;
};

}  // namespace memtally::holders
