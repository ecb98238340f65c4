// A value for each 4 KiB page of the address space, found with two loads. Only the parts in use take memory.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <memory>
#include <new>
#include <vector>

namespace memtally::holders {

constexpr uint64_t kPageBytes = 4096;
/// Linux maps nothing above this unless a program asks for it.
constexpr uint64_t kAddressEnd = uint64_t{1} << 48;

struct Free {
  void operator()(void* memory) const { std::free(memory); }
};

/// A `Value` of zero bytes stands for a page that has not been set.
template <class Value>
class PageMap {
 public:
  Value get(uint64_t address) const {
    const Value* table = address < kAddressEnd ? tables_[address >> kTableBits].get() : nullptr;
    return table ? table[index_in_table(address)] : Value{};
  }

  /// `address` must be below kAddressEnd.
  Value& at(uint64_t address) {
    Table& table = tables_[address >> kTableBits];
    // calloc leaves the pages untouched.
    if (!table) table.reset(static_cast<Value*>(std::calloc(kTablePages, sizeof(Value))));
    if (!table) throw std::bad_alloc();
    return table.get()[index_in_table(address)];
  }

 private:
  static constexpr unsigned kTableBits = 32;
  static constexpr uint64_t kTablePages = (uint64_t{1} << kTableBits) / kPageBytes;
  using Table = std::unique_ptr<Value, Free>;

  static size_t index_in_table(uint64_t address) { return address / kPageBytes % kTablePages; }

  std::vector<Table> tables_ = std::vector<Table>(kAddressEnd >> kTableBits);
};

}  // namespace memtally::holders
