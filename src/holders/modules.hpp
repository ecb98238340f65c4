// The executable and the libraries of a process. Their files give what was not copied, such as constant
// texts.
#pragma once

#include <deque>
#include <span>
#include <string>
#include <vector>

#include "holders/memory_copy.hpp"
#include "symbols/elf_file.hpp"

namespace memtally::holders {

struct Module {
  struct Segment {
    uint64_t begin = 0;
    uint64_t end = 0;
    std::span<const char> contents;  ///< As far as the file has them.
    bool is_writable = false;        ///< When it is loaded. The loader may protect it afterwards.
  };

  std::string name;  ///< Without its folder.
  bool is_executable = false;
  symbols::ElfFile file;
  uint64_t bias = 0;
  std::vector<Segment> segments;
  /// How far below the thread pointer the executable's thread-local variables begin.
  uint64_t thread_local_bytes = 0;
};

class Modules {
 public:
  /// `begin` is where the file's first page is mapped.
  void add(const std::string& path, symbols::ElfFile file, uint64_t begin, bool is_executable);

  const std::deque<Module>& all() const { return modules_; }
  const Module* at(uint64_t address) const { return place_of(address).module; }
  const Module::Segment* segment_at(uint64_t address) const { return place_of(address).segment; }
  /// The one that has a writable segment in that range, or null.
  const Module* with_data_in(uint64_t begin, uint64_t end) const;

  /// From the copy if that has the page, and otherwise from a file.
  uint64_t word(const MemoryCopy& memory, uint64_t address) const;
  /// A C string of printable characters. Empty if there is none of at most `max_bytes`.
  std::string text(const MemoryCopy& memory, uint64_t address, size_t max_bytes) const;

 private:
  struct Place {
    const Module* module = nullptr;
    const Module::Segment* segment = nullptr;
  };
  Place place_of(uint64_t address) const;

  std::deque<Module> modules_;
  std::vector<Place> places_;  ///< In order of address.
};

}  // namespace memtally::holders
