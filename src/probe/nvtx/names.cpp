#include "probe/nvtx/names.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>

#include "probe/emit.hpp"
#include "wire/notice.hpp"

namespace memtally::probe::nvtx {
namespace {

constexpr size_t kNameSlots = size_t{1} << (kNameHandleBits - 1);
constexpr size_t kNameArenaBytes = size_t{4} << 20;

constinit std::array<std::atomic<const char*>, kNameSlots> name_slots{};
constinit std::atomic<size_t> name_count = 0;
constinit std::atomic<char*> name_arena = nullptr;
constinit std::atomic<size_t> name_arena_used = 0;

const char* copy_name(std::string_view text) {
  char* arena = name_arena;
  if (!arena) name_arena.compare_exchange_strong(arena, static_cast<char*>(map_own_memory(kNameArenaBytes)));
  const size_t offset = name_arena_used.fetch_add(text.size() + 1);
  if (!name_arena || offset + text.size() >= kNameArenaBytes || ++name_count > kNameSlots / 2) return nullptr;
  return static_cast<char*>(std::memcpy(name_arena + offset, text.data(), text.size()));
}

}  // namespace

uintptr_t register_name(std::string_view text) {
  text = {text.data(), std::min(text.size(), wire::kMaxTextBytes)};
  if (text.empty()) return 0;
  size_t slot = 0;
  for (const char byte : text) slot = slot * 131 + static_cast<unsigned char>(byte);
  for (const char* copy = nullptr;; ++slot) {
    slot %= kNameSlots;
    const char* held = name_slots[slot];
    if (!held) {
      if (!copy) copy = copy_name(text);
      if (!copy) break;
      if (name_slots[slot].compare_exchange_strong(held, copy)) held = copy;
    }
    if (text == held) return slot + 1;
  }
  send(wire::Notice{
      "The program registered too many NVTX strings. Ranges named by the later ones have no name."});
  return 0;
}

std::string_view registered_name(uintptr_t handle) {
  const char* const text = handle - 1 < kNameSlots ? name_slots[handle - 1].load() : nullptr;
  return text ? text : "";
}

std::string_view to_utf8(const wchar_t* wide, std::span<char> out) {
  size_t size = 0;
  for (; wide && *wide && size + 4 <= out.size(); ++wide) {
    const auto code =
        static_cast<uint32_t>(*wide) > 0x10FFFF ? uint32_t{0xFFFD} : static_cast<uint32_t>(*wide);
    const int tail = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    constexpr uint8_t kLeads[] = {0x00, 0xC0, 0xE0, 0xF0};
    out[size++] = static_cast<char>(kLeads[tail] | code >> 6 * tail);
    for (int shift = 6 * (tail - 1); shift >= 0; shift -= 6)
      out[size++] = static_cast<char>(0x80 | (code >> shift & 0x3F));
  }
  return {out.data(), size};
}

}  // namespace memtally::probe::nvtx
