#include "holders/pymalloc.hpp"

#include <bitset>
#include <utility>

namespace memtally::holders {
namespace {

// The same from CPython 3.10 to 3.14. See Objects/obmalloc.c there.
constexpr uint64_t kPoolBytes = 16 << 10, kPoolHeaderBytes = 48, kSlotAlignment = 16, kMaxSlotBytes = 512;

struct Pool {
  uint64_t address;
  uint32_t used;
  uint64_t first_free;
  uint64_t slot_bytes;
  uint64_t touched_bytes;  ///< No slot beyond this offset has ever been handed out.

  size_t slots() const { return (touched_bytes - kPoolHeaderBytes) / slot_bytes; }
};

/// A pool is known by its header, whose three sizes depend on each other. So the pools that a forked child
/// has inherited are found too.
std::optional<Pool> pool_at(const MemoryCopy& memory, uint64_t address) {
  const Pool pool{address, memory.field<uint32_t>(address), memory.word(address + 8),
                  (uint64_t{memory.field<uint32_t>(address + 36)} + 1) * kSlotAlignment,
                  memory.field<uint32_t>(address + 40)};
  const bool is_pool = pool.slot_bytes <= kMaxSlotBytes &&
                       memory.field<uint32_t>(address + 44) == kPoolBytes - pool.slot_bytes &&
                       pool.touched_bytes > kPoolHeaderBytes && pool.touched_bytes <= kPoolBytes &&
                       (pool.touched_bytes - kPoolHeaderBytes) % pool.slot_bytes == 0;
  return is_pool ? std::optional(pool) : std::nullopt;
}

void for_each_pool(const Scene& scene, const Region& region, auto visit) {
  if (scene.python.minor_version == 0 || region.kind < Region::Kind::inherited) return;
  const uint64_t end = std::min(region.end, kAddressEnd);
  for (uint64_t at = (region.begin + kPoolBytes - 1) / kPoolBytes * kPoolBytes; at + kPoolBytes <= end;
       at += kPoolBytes) {
    if (const std::optional<Pool> pool = pool_at(scene.memory, at)) visit(*pool);
  }
}

void add_slots(Scene& scene, const Pool& pool, uint8_t flags) {
  if (pool.used == 0) return;
  const uint64_t first = pool.address + kPoolHeaderBytes;
  std::bitset<kPoolBytes / kSlotAlignment> is_free;
  for (uint64_t slot = pool.first_free; (slot - first) / pool.slot_bytes < pool.slots();
       slot = scene.memory.word(slot)) {
    if (is_free[(slot - first) / pool.slot_bytes]) break;
    is_free[(slot - first) / pool.slot_bytes] = true;
  }
  for (size_t i = 0; i < pool.slots(); ++i) {
    if (!is_free[i]) scene.nodes.add({first + i * pool.slot_bytes, pool.slot_bytes, {}, flags});
  }
}

}  // namespace

size_t count_pymalloc_slots(const Scene& scene) {
  size_t count = 0;
  for (const Region& region : scene.regions)
    for_each_pool(scene, region, [&](const Pool& pool) { count += pool.slots(); });
  return count;
}

void add_pymalloc_slots(Scene& scene) {
  for (Region rest : std::exchange(scene.regions, {})) {
    const uint8_t flags = Node::kSlot | (rest.kind == Region::Kind::inherited ? Node::kInherited : 0);
    for_each_pool(scene, Region(rest), [&](const Pool& pool) {
      add_slots(scene, pool, flags);
      if (rest.begin < pool.address) scene.regions.push_back({rest.begin, pool.address, rest.kind});
      rest.begin = pool.address + kPoolBytes;
    });
    if (rest.begin < rest.end) scene.regions.push_back(rest);
  }
}

}  // namespace memtally::holders
