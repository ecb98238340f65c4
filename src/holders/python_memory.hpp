// Reads CPython's types, strings, dicts and frames from a copy. Any address may be passed to any of it.
#pragma once

#include <absl/container/flat_hash_set.h>
#include <absl/container/node_hash_map.h>

#include "holders/edges.hpp"
#include "holders/python_layout.hpp"
#include "holders/scene.hpp"

namespace memtally::holders::python {

/// The built-in type whose fields an object begins with.
enum class Shape : uint8_t {
  other,
  number,  ///< Or bytes: its own fields refer to nothing.
  text,
  tuple,
  list,
  dict,
  set,
  deque,
  cell,
  function,
  code,
  frame,
  generator,
  weak_reference,
  module,
  type,
};

struct Type {
  struct Member {
    uint64_t offset;
    NameId name;
  };

  uint64_t address = 0;
  NameId name{};
  Shape shape{};
  uint64_t flags = 0;
  uint64_t basic_bytes = 0;
  uint64_t item_bytes = 0;
  uint64_t shape_bytes = kHeaderBytes;  ///< What the built-in type takes of `basic_bytes`.
  uint64_t bytes_before = 0;            ///< What lies before an object in its block.
  int64_t dict_offset = 0;
  uint64_t weak_list_offset = 0;
  std::vector<Member> members;  ///< Its slots, and the fields that a C type publishes.
};

struct Code {
  std::string function;
  std::string file;
  std::vector<NameId> variables;  ///< Of a frame's slots. The free variables come last.
  uint64_t stack_size = 0;
};

class Memory {
 public:
  using EntryVisitor = absl::FunctionRef<void(uint64_t key, uint64_t value)>;

  Memory(const Scene& scene, const Layout& layout, Names& names)
      : scene_(scene), layout_(layout), names_(names) {}

  const Layout& layout() const { return layout_; }
  bool is_at_least(int minor_version) const { return layout_.minor_version >= minor_version; }
  uint64_t word(uint64_t address) const { return scene_.memory.word(address); }
  template <class Field>
  Field field(uint64_t address) const {
    return scene_.memory.field<Field>(address);
  }
  /// A slot of a frame, which may bear a tag.
  uint64_t stack_reference(uint64_t address) const {
    return word(address) % 4 == 3 ? 0 : word(address) / 4 * 4;
  }

  /// Null unless there is a type at that address.
  const Type* type_at(uint64_t address);
  const Type* type_of(uint64_t object) { return type_at(word(object + kType)); }
  bool is(uint64_t object, Shape shape) {
    const Type* type = type_of(object);
    return type && type->shape == shape;
  }

  /// A short string as UTF-8. Empty for anything else.
  std::string text(uint64_t object);
  /// Null unless there is a code object at that address.
  const Code* code_at(uint64_t address);

  /// Notes the names that the code uses.
  void learn_names(uint64_t code);
  /// Call after that has been called for all code, and before any name is needed. No Type outlasts it.
  void finish_learning();
  /// A program can make an attribute of any text, with setattr. So a name counts only if its source has it.
  NameId attribute_name(uint64_t key) const;

  /// How many items of that size can lie at `address`, if `claimed` say that they do.
  uint64_t bounded_count(uint64_t address, uint64_t claimed, uint64_t item_bytes) const;
  void for_each_item(uint64_t tuple, absl::FunctionRef<void(uint64_t)> visit);
  void for_each_entry(uint64_t dict, EntryVisitor visit) const;
  /// `values` is 0 if they lie with the keys.
  void for_each_entry(uint64_t keys, uint64_t values, EntryVisitor visit) const;
  /// The value of the key that has this text, or 0.
  uint64_t look_up(uint64_t dict, std::string_view key);

 private:
  bool is_type(uint64_t address) const;
  void read_bases(Type& type);
  void read_members(Type& type, uint64_t base);

  const Scene& scene_;
  const Layout& layout_;
  Names& names_;
  absl::node_hash_map<uint64_t, Type> types_;
  std::array<const Type*, 256> recent_types_{};
  absl::node_hash_map<uint64_t, Code> codes_;
  absl::flat_hash_set<uint64_t> learnt_codes_;
  absl::flat_hash_map<uint64_t, NameId> source_names_;  ///< By the address of the interned string.
  absl::flat_hash_set<NameId> written_names_;
};

}  // namespace memtally::holders::python
