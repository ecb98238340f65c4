#include "probe/adapters/nvtx/names.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>

#include "probe/runtime/emit.hpp"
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

}  // namespace memtally::probe::nvtx
