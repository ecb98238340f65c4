// Decodes unwind tables that hold anything. The module is a heap block, so ASan sees any read outside it.
#include <array>
#include <vector>

#include "unwind/eh_frame.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  // The input is laid over sound tables, so that no input at all is already a valid module.
  std::vector<uint8_t> bytes;
  const auto append = [&](std::initializer_list<uint8_t> more) { bytes.insert(bytes.end(), more); };
  // The search table: the code from offset 0 on has its FDE at 44.
  append({1, 0x1b, 3, 0x3b, 16, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 44, 0, 0, 0});
  // The CIE: the CFA is sp + 8, and the return address lies just below it.
  append({20, 0, 0, 0, 0, 0, 0, 0, 1, 'z', 'R', 0, 1, 0x78, 16, 1, 0x1b, 0x0c, 7, 8, 0x90, 1, 0, 0});
  // The FDE, for 256 bytes from offset 0. Its instructions, at first all no-ops, fill the rest.
  append({80, 0, 0, 0, 28, 0, 0, 0, 0xcc, 0xff, 0xff, 0xff, 0, 1, 0, 0, 0});
  const size_t instructions = bytes.size();
  bytes.resize(128);
  bytes.shrink_to_fit();
  const auto begin = reinterpret_cast<uintptr_t>(bytes.data());
  for (size_t i = 0; i < std::min(size, bytes.size()); ++i)
    bytes[(instructions + i) % bytes.size()] ^= data[i];

  const std::array segments{ElfW(Phdr){.p_type = PT_LOAD, .p_flags = PF_R, .p_memsz = bytes.size()},
                            ElfW(Phdr){.p_type = PT_GNU_EH_FRAME}};
  const memtally::unwind::Module module{begin, begin + bytes.size(), begin, segments};
  const auto row = memtally::unwind::find_row(module, begin + 100);
  if (size == 0 && !row) __builtin_trap();
  return 0;
}
