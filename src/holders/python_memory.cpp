#include "holders/python_memory.hpp"

#include <algorithm>
#include <utility>

namespace memtally::holders::python {
namespace {

constexpr size_t kMaxNameBytes = 200, kMaxPathBytes = 4096;
/// Deeper inheritance, or more members, is taken for damage.
constexpr size_t kMaxBases = 64, kMaxMembers = 1024;

Shape shape_named(std::string_view name, bool is_heap_type) {
  using enum Shape;
  // A class statement cannot make a name with a dot.
  if (name == "collections.deque") return deque;
  constexpr auto kBuiltIn = std::to_array<std::pair<std::string_view, Shape>>({{"int", number},
                                                                               {"float", number},
                                                                               {"complex", number},
                                                                               {"bytes", number},
                                                                               {"str", text},
                                                                               {"tuple", tuple},
                                                                               {"list", list},
                                                                               {"dict", dict},
                                                                               {"set", set},
                                                                               {"frozenset", set},
                                                                               {"cell", cell},
                                                                               {"function", function},
                                                                               {"code", code},
                                                                               {"frame", frame},
                                                                               {"generator", generator},
                                                                               {"coroutine", generator},
                                                                               {"async_generator", generator},
                                                                               {"module", module},
                                                                               {"type", type}});
  if (is_heap_type) return other;
  const auto* found = std::ranges::find(kBuiltIn, name, &std::pair<std::string_view, Shape>::first);
  return found != kBuiltIn.end() ? found->second : name.starts_with("weak") ? weak_reference : other;
}

void append_utf8(std::string& text, uint32_t code) {
  const int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  text += static_cast<char>(more == 0 ? code : 0xff80 >> more | code >> 6 * more);
  for (int i = more; i-- > 0;) text += static_cast<char>(0x80 | (code >> 6 * i & 0x3f));
}

}  // namespace

// Only `type` is its own type, and a few steps lead there from any metaclass.
bool Memory::is_type(uint64_t address) const {
  if (address % 8 != 0 || !scene_.memory.has_page(address)) return false;
  for (size_t step = 0; step < 4; ++step) {
    const uint64_t meta = word(address + kType);
    if (meta % 8 != 0 || !(word(meta + kTypeFlags) & kMetaclassFlag)) return false;
    if (meta == address) return true;
    address = meta;
  }
  return false;
}

const Type* Memory::type_at(uint64_t address) {
  const Type*& recent = recent_types_[address / 16 % recent_types_.size()];
  if (recent && recent->address == address) return recent;
  if (const auto known = types_.find(address); known != types_.end()) return recent = &known->second;
  if (!is_type(address)) return nullptr;
  constexpr uint64_t kMaxObjectBytes = 1 << 20;
  Type type{.address = address,
            .flags = word(address + kTypeFlags),
            .basic_bytes = word(address + kTypeBasicSize),
            .item_bytes = word(address + kTypeItemSize),
            .dict_offset = static_cast<int64_t>(word(address + kTypeDictOffset)),
            .weak_list_offset = word(address + kTypeWeakList)};
  if (type.basic_bytes < kHeaderBytes || type.basic_bytes > kMaxObjectBytes) return nullptr;
  type.name = names_.intern(scene_.modules.text(scene_.memory, word(address + kTypeName), kMaxNameBytes));
  // Earlier versions have other uses for these bits.
  if (!is_at_least(13)) type.flags &= ~kInlineValuesFlag;
  if (!is_at_least(12)) type.flags &= ~kManagedWeakListFlag;
  if (!is_at_least(11)) type.flags &= ~kManagedDictFlag;
  type.bytes_before = (type.flags & kCollectedFlag ? 16 : 0) +
                      (type.flags & (kManagedDictFlag | kManagedWeakListFlag) ? 16 : 0);
  read_bases(type);
  return recent = &types_.emplace(address, std::move(type)).first->second;
}

void Memory::read_bases(Type& type) {
  uint64_t base = type.address;
  for (size_t depth = 0; base != 0 && depth < kMaxBases; ++depth, base = word(base + kTypeBase)) {
    type.shape = shape_named(scene_.modules.text(scene_.memory, word(base + kTypeName), kMaxNameBytes),
                             word(base + kTypeFlags) & kHeapTypeFlag);
    if (type.shape != Shape::other) {
      type.shape_bytes = word(base + kTypeBasicSize);
      return;
    }
    read_members(type, base);
  }
}

void Memory::read_members(Type& type, uint64_t base) {
  const uint64_t members = word(base + kTypeMembers);
  constexpr uint64_t kMemberBytes = 40;
  constexpr uint32_t kObject = 6, kObjectOrError = 16;
  const auto read = [&](uint64_t address) { return scene_.modules.word(scene_.memory, address); };
  for (uint64_t at = members; read(at) != 0 && at - members < kMaxMembers * kMemberBytes;
       at += kMemberBytes) {
    const auto kind = static_cast<uint32_t>(read(at + 8));
    const uint64_t offset = read(at + 16);
    if ((kind != kObject && kind != kObjectOrError) || offset >= type.basic_bytes) continue;
    if (offset == type.weak_list_offset || offset == static_cast<uint64_t>(type.dict_offset)) continue;
    const NameId name = names_.intern(scene_.modules.text(scene_.memory, read(at), kMaxNameBytes));
    // `__slots__` may have been made from data.
    const bool is_written = !(word(base + kTypeFlags) & kHeapTypeFlag) || written_names_.contains(name);
    type.members.push_back({offset, is_written ? name : NameId::none});
  }
}

std::string Memory::text(uint64_t object) {
  const uint64_t length = word(object + kSize), state = word(object + 32);
  const uint64_t width = state >> 2 & 7;
  const bool is_compact = state >> 5 & 1, is_ascii = state >> 6 & 1;
  if (!is(object, Shape::text) || !is_compact || length > kMaxPathBytes || !std::has_single_bit(width))
    return "";
  const uint64_t first = object + (is_ascii ? layout_.text.ascii : layout_.text.compact);
  std::string text;
  for (uint64_t at = first; at < first + length * width; at += width) {
    // The strings that the interpreter is built with may lie in pages that it has never written.
    const uint64_t bits = scene_.modules.word(scene_.memory, at / 8 * 8) >> at % 8 * 8;
    append_utf8(text, bits & ((uint64_t{1} << width * 8) - 1) & 0x1fffff);
  }
  return text;
}

const Code* Memory::code_at(uint64_t address) {
  if (const auto known = codes_.find(address); known != codes_.end()) return &known->second;
  if (!is(address, Shape::code)) return nullptr;
  constexpr uint32_t kMaxStackSize = 1 << 16;
  Code code{.function = text(word(address + layout_.code.name)),
            .file = text(word(address + layout_.code.file)),
            .stack_size = std::min(kMaxStackSize, field<uint32_t>(address + layout_.code.stack_size))};
  const auto add_variables = [&](uint64_t offset) {
    for_each_item(word(address + offset),
                  [&](uint64_t name) { code.variables.push_back(names_.intern(text(name))); });
  };
  constexpr uint64_t kAllVariables = 96, kLocals = 72, kCells = 88, kFree = 80;
  if (is_at_least(11)) {
    add_variables(kAllVariables);
  } else {
    for (const uint64_t offset : {kLocals, kCells, kFree}) add_variables(offset);
  }
  return &codes_.emplace(address, std::move(code)).first->second;
}

void Memory::learn_names(uint64_t code) {
  if (!is(code, Shape::code) || !learnt_codes_.insert(code).second) return;
  for_each_item(word(code + layout_.code.names), [&](uint64_t name) { source_names_.try_emplace(name); });
}

void Memory::finish_learning() {
  for (auto& [address, name] : source_names_) written_names_.insert(name = names_.intern(text(address)));
  types_.clear();
  recent_types_ = {};
}

NameId Memory::attribute_name(uint64_t key) const {
  const auto known = source_names_.find(key);
  return known != source_names_.end() ? known->second : NameId::none;
}

uint64_t Memory::bounded_count(uint64_t address, uint64_t claimed, uint64_t item_bytes) const {
  constexpr uint64_t kFew = 16;
  if (claimed <= kFew) return claimed;
  if (const auto node = scene_.nodes.find(address))
    return std::min(claimed, (scene_.nodes[*node].end() - address) / item_bytes);
  // It may be static, or inherited through a fork.
  const auto region = std::ranges::upper_bound(scene_.regions, address, {}, &Region::end);
  if (region == scene_.regions.end() || address < region->begin) return 0;
  return std::min(claimed, (region->end - address) / item_bytes);
}

void Memory::for_each_item(uint64_t tuple, absl::FunctionRef<void(uint64_t)> visit) {
  if (!is(tuple, Shape::tuple)) return;
  const uint64_t items = tuple + layout_.tuple_items;
  for (uint64_t i = 0, count = bounded_count(items, word(tuple + kSize), 8); i < count; ++i)
    visit(word(items + 8 * i));
}

void Memory::for_each_entry(uint64_t dict, EntryVisitor visit) const {
  for_each_entry(word(dict + 32), word(dict + 40), visit);
}

void Memory::for_each_entry(uint64_t keys, uint64_t values, EntryVisitor visit) const {
  uint64_t entries = 0, claimed = 0, entry_bytes = 24;
  if (is_at_least(11)) {
    entries = keys + 32 + (uint64_t{1} << field<uint8_t>(keys + 9) % 48);
    claimed = word(keys + 24);
    if (field<uint8_t>(keys + 10) != 0) entry_bytes = 16;
  } else {
    const uint64_t size = word(keys + 8);
    entries = keys + 40 + size * (size <= 0xff ? 1 : size <= 0xffff ? 2 : size <= 0xffffffff ? 4 : 8);
    claimed = word(keys + 32);
  }
  // The keys that a class shares may have grown since an object's values were made.
  if (values != 0 && is_at_least(13)) {
    claimed = std::min<uint64_t>(claimed, field<uint8_t>(values));
    values += 8;
  }
  for (uint64_t i = 0, count = bounded_count(entries, claimed, entry_bytes); i < count; ++i) {
    const uint64_t end = entries + (i + 1) * entry_bytes;
    if (const uint64_t value = word(values != 0 ? values + 8 * i : end - 8)) visit(word(end - 16), value);
  }
}

uint64_t Memory::look_up(uint64_t dict, std::string_view key) {
  uint64_t found = 0;
  for_each_entry(dict, [&](uint64_t each, uint64_t value) {
    if (found == 0 && word(each + kSize) == key.size() && text(each) == key) found = value;
  });
  return found;
}

}  // namespace memtally::holders::python
