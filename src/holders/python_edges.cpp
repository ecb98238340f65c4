#include "holders/python_edges.hpp"

#include <utility>

namespace memtally::holders::python {
namespace {

/// The frame whose variables the object keeps, or 0.
uint64_t frame_in(Memory& memory, uint64_t object, const Type& type) {
  const Layout& layout = memory.layout();
  if (!memory.is_at_least(11)) return type.shape == Shape::frame ? object : 0;
  constexpr uint8_t kOwnedByFrameObject = 2;
  constexpr int8_t kCompleted = 1;
  if (type.shape == Shape::generator)
    return memory.field<int8_t>(object + layout.generator.state) < kCompleted
               ? object + layout.generator.frame
               : 0;
  const uint64_t frame = type.shape == Shape::frame ? memory.word(object + 24) : 0;
  return frame && memory.field<uint8_t>(frame + layout.frame.owner) == kOwnedByFrameObject ? frame : 0;
}

/// Where the slots end that a frame has in use. A running frame keeps that in a register, and then this is 0.
uint64_t used_end(Memory& memory, uint64_t frame, uint64_t stack) {
  const auto& offsets = memory.layout().frame;
  if (memory.is_at_least(14)) return memory.word(frame + offsets.stack_top);
  const int64_t top = memory.field<int32_t>(frame + offsets.stack_top);
  return top < 0 ? 0 : (memory.is_at_least(11) ? frame + offsets.slots : stack) + 8 * top;
}

class EdgeReader {
 public:
  EdgeReader(Memory& memory, EdgeVisitor visit) : memory_(memory), visit_(visit) {}

  void read(uint64_t object, const Type& type, uint64_t end) {
    read_built_in(object, type);
    read_attributes(object, type);
    for (const Type::Member& member : type.members) refer(word(object + member.offset), member.name);
    if (type.item_bytes == 0) {
      read_words(object, type, type.shape_bytes, type.basic_bytes, Evidence::object_word);
    } else if (type.shape == Shape::other) {
      read_words(object, type, kHeaderBytes, end - object, Evidence::object_word);
    } else if (type.shape == Shape::tuple && type.flags & kHeapTypeFlag) {
      // A struct sequence, such as os.stat_result, hides further items.
      read_words(object, type, memory_.layout().tuple_items + 8 * word(object + kSize), end - object,
                 Evidence::raw);
    }
  }

  /// A variable that inner functions use lies in a cell.
  void refer_through_cell(uint64_t address, NameId name) {
    if (address == 0 || !memory_.is(address, Shape::cell)) return refer(address, name);
    own(address);
    refer(word(address + kCellContents), name);
  }

 private:
  uint64_t word(uint64_t address) const { return memory_.word(address); }
  void refer(uint64_t address, NameId name = {}) {
    if (address != 0) visit_({address, Evidence::decoded, name});
  }
  void own(uint64_t address) {
    if (address != 0) visit_({.address = address, .is_part = true});
  }
  void refer_to_each(uint64_t first, uint64_t claimed, uint64_t stride = 8) {
    for (uint64_t i = 0, count = memory_.bounded_count(first, claimed, stride); i < count; ++i)
      refer(word(first + i * stride));
  }

  /// The words between two offsets, but for those that are read in another way.
  void read_words(uint64_t object, const Type& type, uint64_t from, uint64_t to, Evidence evidence) {
    for (uint64_t offset = from; offset < to && to - offset >= 8; offset += 8) {
      const uint64_t value = word(object + offset);
      if (value <= UINT16_MAX || offset == type.weak_list_offset ||
          offset == static_cast<uint64_t>(type.dict_offset) ||
          std::ranges::count(type.members, offset, &Type::Member::offset) != 0)
        continue;
      visit_({value, evidence});
    }
  }

  void read_built_in(uint64_t object, const Type& type) {
    const Layout& layout = memory_.layout();
    switch (type.shape) {
      case Shape::other:
      case Shape::number:
        return;
      case Shape::text:
        return read_text(object, type);
      case Shape::tuple:
        return refer_to_each(object + layout.tuple_items, word(object + kSize));
      case Shape::list:
        own(word(object + 24));
        return refer_to_each(word(object + 24), word(object + kSize));
      case Shape::dict:
        return read_dict(object, false);
      case Shape::set:
        own(word(object + 40));
        return refer_to_each(word(object + 40), word(object + 32) + 1, 16);
      case Shape::deque:
        return read_deque(object, type);
      case Shape::function:
        return read_function(object, type);
      case Shape::weak_reference:
        return refer(word(object + 24));  // Its callback.
      case Shape::frame:
      case Shape::generator:
        return read_frame(object, type);
      case Shape::type:
        own(word(object + layout.cached_keys));
        return read_words(object, type, kTypeName, type.basic_bytes, Evidence::object_word);
      default:
        return read_words(object, type, kHeaderBytes, type.shape_bytes, Evidence::object_word);
    }
  }

  /// It may have its characters, and copies of them in other encodings, in blocks of their own.
  void read_text(uint64_t object, const Type& type) {
    const uint64_t state = word(object + 32);
    const bool is_compact = state >> 5 & 1, is_ascii = state >> 6 & 1;
    const auto& sizes = memory_.layout().text;
    const uint64_t end = !is_compact ? type.shape_bytes : is_ascii ? sizes.ascii : sizes.compact;
    for (uint64_t offset = 40; offset < std::min<uint64_t>(end, sizes.compact + 8); offset += 8)
      own(word(object + offset));
  }

  void read_dict(uint64_t dict, bool has_attributes) {
    own(word(dict + 32));
    own(word(dict + 40));
    const bool shares_keys = word(dict + 40) != 0;
    memory_.for_each_entry(dict, [&](uint64_t key, uint64_t value) {
      // A dict whose keys are objects mostly says something about objects that belong elsewhere.
      if (!shares_keys) visit_({key, Evidence::object_word});
      refer(value, has_attributes ? memory_.attribute_name(key) : NameId::none);
    });
  }

  void read_attributes(uint64_t object, const Type& type) {
    uint64_t dict = 0, values = 0;
    if (type.flags & kManagedDictFlag) {
      dict = word(object - 24);
      if (type.flags & kInlineValuesFlag) {
        const uint64_t place = object + (memory_.is_at_least(14) ? type.basic_bytes : kHeaderBytes);
        if (dict == 0 && memory_.field<uint8_t>(place + 3) != 0) values = place;
      } else if (!memory_.is_at_least(12)) {
        values = word(object - 32);
      } else if (dict % 2 == 1) {
        values = std::exchange(dict, 0) + 1;
      }
    } else if (type.dict_offset > 0) {
      dict = word(object + type.dict_offset);
    } else if (type.dict_offset < 0) {
      const uint64_t size = word(object + kSize), items = size >> 63 ? -size : size;
      dict = word(object + (type.basic_bytes + items * type.item_bytes + 7) / 8 * 8 + type.dict_offset);
    }

    if (values != 0) {
      own(values);
      memory_.for_each_entry(
          word(type.address + memory_.layout().cached_keys), values,
          [&](uint64_t key, uint64_t value) { refer(value, memory_.attribute_name(key)); });
    } else if (dict != 0 && memory_.is(dict, Shape::dict)) {
      own(dict);
      read_dict(dict, true);
    }
  }

  void read_deque(uint64_t deque, const Type& type) {
    constexpr uint64_t kBlockItems = 64, kRightLink = 8 + 8 * kBlockItems, kSpareCount = 72;
    uint64_t block = word(deque + 24), index = word(deque + 40), left = word(deque + kSize);
    // A chain of blocks that has been damaged into a loop ends where it comes round.
    for (absl::flat_hash_set<uint64_t> seen;
         block != 0 && index < kBlockItems && seen.insert(block).second;) {
      own(block);
      const uint64_t count = std::min(left, kBlockItems - index);
      refer_to_each(block + 8 + 8 * index, count);
      left -= count;
      index = 0;
      block = left != 0 ? word(block + kRightLink) : 0;
    }
    // From 3.11 on, it keeps some emptied blocks.
    constexpr uint64_t kMaxSpares = 16;
    for (uint64_t i = 0; type.shape_bytes > kSpareCount + 8 * kMaxSpares &&
                         i < std::min(kMaxSpares, word(deque + kSpareCount));
         ++i)
      own(word(deque + kSpareCount + 8 + 8 * i));
  }

  void read_function(uint64_t function, const Type& type) {
    const uint64_t closure = word(function + kFunctionClosure);
    if (const Code* code = closure != 0 ? memory_.code_at(word(function + kFunctionCode)) : nullptr) {
      own(closure);
      size_t slot = code->variables.size() - word(closure + kSize);
      memory_.for_each_item(closure, [&](uint64_t cell) {
        refer_through_cell(cell, slot < code->variables.size() ? code->variables[slot] : NameId::none);
        ++slot;
      });
    }
    read_words(function, type, kHeaderBytes, type.shape_bytes, Evidence::object_word);
  }

  void read_frame(uint64_t object, const Type& type) {
    const Layout& layout = memory_.layout();
    const uint64_t frame = frame_in(memory_, object, type);
    uint64_t own_bytes = type.shape_bytes;
    if (type.shape == Shape::generator && memory_.is_at_least(11)) own_bytes = layout.generator.frame;
    if (type.shape == Shape::frame) own_bytes = memory_.is_at_least(11) ? 40 : layout.frame.stack_top;
    read_words(object, type, kHeaderBytes, own_bytes, Evidence::object_word);
    const uint64_t stack = frame != 0 ? for_each_variable(memory_, frame, visit_) : 0;
    if (stack == 0) return;
    const Code* code = memory_.code_at(memory_.stack_reference(frame + layout.frame.code));
    const uint64_t end = std::min(used_end(memory_, frame, stack), stack + 8 * code->stack_size);
    for (uint64_t slot = stack; slot < end; slot += 8) refer(memory_.stack_reference(slot));
    if (!memory_.is_at_least(11)) return;
    // Its function, code, dict of locals and frame object.
    for (uint64_t offset = 0; offset < 56; offset += 8) {
      if (offset != layout.frame.previous)
        visit_({memory_.stack_reference(frame + offset), Evidence::object_word});
    }
  }

  Memory& memory_;
  EdgeVisitor visit_;
};

}  // namespace

void for_each_edge(Memory& memory, uint64_t object, const Type& type, uint64_t end, EdgeVisitor visit) {
  EdgeReader(memory, visit).read(object, type, end);
}

uint64_t for_each_variable(Memory& memory, uint64_t frame, EdgeVisitor visit) {
  const auto& offsets = memory.layout().frame;
  const Code* code = memory.code_at(memory.stack_reference(frame + offsets.code));
  if (!code) return 0;
  uint64_t slot = frame + offsets.slots;
  EdgeReader reader(memory, visit);
  for (const NameId name : code->variables) {
    reader.refer_through_cell(memory.stack_reference(slot), name);
    slot += 8;
  }
  return slot;
}

const Code* code_run_by(Memory& memory, uint64_t object, const Type& type) {
  const uint64_t frame = frame_in(memory, object, type);
  return frame != 0 ? memory.code_at(memory.stack_reference(frame + memory.layout().frame.code)) : nullptr;
}

}  // namespace memtally::holders::python
