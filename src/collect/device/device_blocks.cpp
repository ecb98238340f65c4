#include "collect/device/device_blocks.hpp"

namespace memtally::collect {
namespace {

constexpr size_t kMaxDeviceBlocks = size_t{1} << 22;

DeviceBlocks::Key key_of_handle(uint64_t handle) {
  return {wire::DeviceApi::cuda, wire::BlockName::handle, handle};
}

}  // namespace

bool DeviceBlocks::full() const { return names_.size() + mappings_.size() >= kMaxDeviceBlocks; }

void DeviceBlocks::forget(const Key& key) {
  if (auto name = names_.extract(key)) let_go(name.mapped().block);
}

void DeviceBlocks::release(const Key& key, uint64_t called_ns) {
  const auto found = names_.find(key);
  if (found == names_.end() || found->second.block->born_ns > called_ns || --found->second.references != 0)
    return;
  let_go(found->second.block);
  names_.erase(found);
}

void DeviceBlocks::end_context(uint64_t context) {
  if (context == 0) return;
  for (auto name = names_.begin(); name != names_.end();) {
    const bool ends = name->second.block->context == context;
    if (ends) let_go(name->second.block);
    name = ends ? names_.erase(name) : std::next(name);
  }
}

bool DeviceBlocks::holds(wire::DeviceApi api, uint64_t address) const {
  const auto after = names_.upper_bound(Key{api, wire::BlockName::address, address});
  if (after == names_.begin()) return false;
  const auto& [key, name] = *std::prev(after);
  const uint64_t start = std::get<uint64_t>(key);
  return key == Key{api, wire::BlockName::address, start} && address - start < name.block->allocation.bytes;
}

void DeviceBlocks::map(uint64_t handle, uint64_t address, uint64_t bytes) {
  // An unknown handle was imported: the memory is another process's.
  const auto found = names_.find(key_of_handle(handle));
  if (found == names_.end()) return;
  Mapping& mapping = mappings_[address];
  let_go(mapping.block);
  mapping = {found->second.block, bytes};
}

void DeviceBlocks::unmap(uint64_t address, uint64_t bytes) {
  auto mapping = mappings_.lower_bound(address);
  while (mapping != mappings_.end() && mapping->first - address < bytes) {
    let_go(mapping->second.block);
    mapping = mappings_.erase(mapping);
  }
}

void DeviceBlocks::retain(uint64_t handle, uint64_t address) {
  auto mapping = mappings_.upper_bound(address);
  if (mapping == mappings_.begin()) return;
  --mapping;
  if (address - mapping->first >= mapping->second.bytes) return;
  Name& name = names_[key_of_handle(handle)];
  if (!name.block) name.block = mapping->second.block;
  ++name.references;
}

void DeviceBlocks::let_go(Hold& hold) {
  if (hold.use_count() == 1) on_end_(*hold);
  hold.reset();
}

}  // namespace memtally::collect
