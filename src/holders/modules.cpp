#include "holders/modules.hpp"

#include <algorithm>
#include <filesystem>

namespace memtally::holders {

void Modules::add(const std::string& path, symbols::ElfFile file, uint64_t begin, bool is_executable) {
  size_t file_bytes = 0, count = 0;
  const char* image = file ? elf_rawfile(file.handle(), &file_bytes) : nullptr;
  if (!image || elf_getphdrnum(file.handle(), &count) != 0) return;
  Module& module = modules_.emplace_back(Module{std::filesystem::path(path).filename(), is_executable});
  GElf_Phdr header{};
  for (size_t i = 0; i < count && gelf_getphdr(file.handle(), static_cast<int>(i), &header); ++i) {
    if (header.p_type == PT_TLS && is_executable && header.p_align != 0)
      module.thread_local_bytes = (header.p_memsz + header.p_align - 1) / header.p_align * header.p_align;
    if (header.p_type != PT_LOAD || header.p_offset > file_bytes) continue;
    if (module.segments.empty()) module.bias = begin - (header.p_vaddr - header.p_offset);
    const uint64_t address = module.bias + header.p_vaddr;
    module.segments.push_back(
        {address,
         address + header.p_memsz,
         {image + header.p_offset, std::min(header.p_filesz, file_bytes - header.p_offset)},
         (header.p_flags & PF_W) != 0});
  }
  module.file = std::move(file);
  for (const Module::Segment& segment : module.segments) places_.push_back({&module, &segment});
  std::ranges::sort(places_, {}, [](const Place& place) { return place.segment->begin; });
}

Modules::Place Modules::place_of(uint64_t address) const {
  const auto after =
      std::ranges::upper_bound(places_, address, {}, [](const Place& place) { return place.segment->begin; });
  return after != places_.begin() && address < after[-1].segment->end ? after[-1] : Place{};
}

const Module* Modules::with_data_in(uint64_t begin, uint64_t end) const {
  const auto segment_end = [](const Place& place) { return place.segment->end; };
  for (auto place = std::ranges::upper_bound(places_, begin, {}, segment_end);
       place != places_.end() && place->segment->begin < end; ++place) {
    if (place->segment->is_writable) return place->module;
  }
  return nullptr;
}

uint64_t Modules::word(const MemoryCopy& memory, uint64_t address) const {
  if (memory.has_page(address)) return memory.word(address);
  const Module::Segment* segment = segment_at(address);
  uint64_t word = 0;
  if (segment && address - segment->begin + sizeof word <= segment->contents.size())
    std::memcpy(&word, &segment->contents[address - segment->begin], sizeof word);
  return word;
}

std::string Modules::text(const MemoryCopy& memory, uint64_t address, size_t max_bytes) const {
  const Module::Segment* segment = segment_at(address);
  std::string text;
  for (; text.size() <= max_bytes; ++address) {
    const bool is_in_file =
        segment && !segment->is_writable && address - segment->begin < segment->contents.size();
    const char next = is_in_file ? segment->contents[address - segment->begin] : memory.field<char>(address);
    if (next == 0) return text;
    if (static_cast<unsigned char>(next) < ' ') break;
    text += next;
  }
  return "";
}

}  // namespace memtally::holders
