#include "library/pool/residency.hpp"

#include <fmt/format.h>

#include <utility>

#include "library/pool/matrix_rules.hpp"
#include "library/pool/transfer.hpp"
#include "library/pool/victims.hpp"

namespace memtally::pool {
namespace {

using EventKind = DeviceEvent::Kind;

/// Makes what the device held the buffer's host copy.
void settle_on_host(ManagedBuffer& buffer, Matrix& newest) {
  const auto host = std::make_shared<Matrix>();
  if (buffer.is_narrowed()) newest.values = in_precision(newest.values, buffer.host_precision);
  *host = std::move(newest);
  buffer.host = host;
  buffer.dirty = false;
}

void add_blocks(BufferPoolState::Usage& usage, const DeviceMatrix& matrix) {
  for (const Part& part : parts_of(matrix)) {
    if (matrix.*part.block == DeviceBlock::none) continue;
    ++usage.blocks;
    usage.bytes += part.bytes;
  }
}

}  // namespace

Residency::~Residency() {
  store.set_operation({});
  for (auto& [id, buffer] : buffers) drop(buffer);
  for (const auto& [id, each] : scratch) store.free(each.block, each.bytes);
  store.clear_cache();
}

DeviceBlock Residency::allocate(uint64_t bytes, bool zeroed) {
  if (bytes == 0) return DeviceBlock::none;
  const DeviceBlock block = climb_ladder(bytes);
  if (block == DeviceBlock::none) throw OutOfDeviceMemory(bytes, state());
  try {
    if (zeroed) store.zero(block, bytes);
  } catch (...) {
    store.recycle(block, bytes);
    throw;
  }
  return block;
}

DeviceBlock Residency::climb_ladder(uint64_t bytes) {
  if (const DeviceBlock block = store.obtain(bytes); block != DeviceBlock::none) return block;

  // 5. One buffer that leaves a gap large enough, however fragmented the device is.
  if (ManagedBuffer* victim = victim_by_size(buffers, bytes)) {
    evict(*victim, true);
    if (const DeviceBlock block = store.attempt(bytes); block != DeviceBlock::none) return block;
  }

  // 6. As many as it takes.
  for (ManagedBuffer* victim : victims_by_policy(buffers, options.policy, bytes)) {
    evict(*victim, false);
    if (const DeviceBlock block = store.attempt_if_fits(bytes); block != DeviceBlock::none) return block;
  }

  // 7. Nothing can have been unlocked meanwhile, so all that is left is to ask without the margin.
  const Stopwatch watch = store.stopwatch();
  const DeviceBlock block = store.attempt(bytes);
  watch.record({.kind = EventKind::forced_evict_all});
  return block;
}

void Residency::evict(ManagedBuffer& victim, bool by_size) {
  DeviceEvent event{.kind = EventKind::eviction, .bytes = bytes_of(victim.device), .by_size = by_size};
  event.shadow = shadow_store_takes(victim);
  const Stopwatch watch = store.stopwatch();
  if (victim.dirty) {
    Matrix newest = download_matrix(store.device(), victim.device);
    if (event.shadow) {
      victim.shadow = std::move(newest);
      shadow_bytes_ += event.bytes;
    } else {
      settle_on_host(victim, newest);
      event.converted = victim.is_narrowed();
    }
    event.copy_time_ns = watch.elapsed_ns();
  }
  victim.on_device = false;
  victim.declaration = {};
  release_parts(victim.device, &BlockStore::free);
  watch.record(event);
}

bool Residency::shadow_store_takes(const ManagedBuffer& victim) {
  if (!options.shadow_bytes || !victim.dirty || victim.device.is_sparse ||
      victim.device.precision != Precision::f32)
    return false;
  if (bytes_of(victim.device) <= options.shadow_bytes - shadow_bytes_) return true;
  if (!std::exchange(has_warned_, true))
    options.warn(
        fmt::format("the shadow store has no room for {:?} ({} bytes, with {} of {} used), so evicted "
                    "buffers are written back; raise shadow_bytes to avoid that",
                    victim.name, bytes_of(victim.device), shadow_bytes_, options.shadow_bytes));
  return false;
}

void Residency::leave_shadow_store(ManagedBuffer& buffer) {
  if (buffer.shadow) shadow_bytes_ -= bytes_of(buffer.device);
  buffer.shadow.reset();
}

void Residency::bring_to_device(ManagedBuffer& buffer, bool keep_values) {
  if (buffer.on_device) return;
  try {
    allocate_parts(buffer.device);
    if (keep_values) upload(buffer);
  } catch (...) {
    release_parts(buffer.device, &BlockStore::recycle);
    throw;
  }
  leave_shadow_store(buffer);
  buffer.on_device = true;
  declare(buffer);
}

void Residency::declare(ManagedBuffer& buffer) {
  const DeviceMatrix& matrix = buffer.device;
  buffer.declaration = TrackedBuffer({.name = buffer.name,
                                      .data_type = matrix.precision == Precision::f32 ? "f32" : "f64",
                                      .length = matrix.value_count,
                                      .bytes = bytes_of(matrix),
                                      .shape = {matrix.rows, matrix.columns},
                                      .device = store.device().name()});
}

void Residency::upload(ManagedBuffer& buffer) {
  const uint64_t bytes = bytes_of(buffer.device);
  if (bytes == 0) return;
  const Matrix* source = buffer.shadow ? &*buffer.shadow : buffer.host.get();
  if (!source) return store.zero(buffer.device.values, bytes);

  Matrix csr;
  if (buffer.device.is_sparse && source->layout != Matrix::Layout::csr) {
    const Stopwatch watch = store.stopwatch();
    csr = source->to_csr();
    source = &csr;
    watch.record({.kind = EventKind::sparse_format});
  }
  const Stopwatch watch = store.stopwatch();
  upload_matrix(store.device(), *source, buffer.device);
  watch.record({.kind = EventKind::upload,
                .bytes = bytes,
                .shadow = buffer.shadow.has_value(),
                .converted = source->precision() != buffer.device.precision});
}

void Residency::bring_to_host(ManagedBuffer& buffer) {
  const DeviceMatrix& shape = buffer.device;
  if (!buffer.dirty) {
    if (!buffer.host)
      buffer.host = std::make_shared<Matrix>(
          Matrix{shape.rows, shape.columns, zero_values(buffer.host_precision, shape.value_count)});
    return;
  }
  const Stopwatch watch = store.stopwatch();
  const bool from_shadow = buffer.shadow.has_value();
  Matrix downloaded = from_shadow ? Matrix{} : download_matrix(store.device(), shape);
  settle_on_host(buffer, from_shadow ? *buffer.shadow : downloaded);
  leave_shadow_store(buffer);
  if (const uint64_t bytes = bytes_of(shape))
    watch.record({.kind = EventKind::download,
                  .bytes = bytes,
                  .shadow = from_shadow,
                  .converted = buffer.is_narrowed()});
}

void Residency::convert(ManagedBuffer& buffer) {
  const DeviceMatrix& from = buffer.device;
  DeviceMatrix& to = buffer.converted;
  to = {from.rows, from.columns, from.precision, !from.is_sparse};
  DeviceEvent event{.kind = to.is_sparse ? EventKind::dense_to_sparse : EventKind::sparse_to_dense};
  try {
    if (to.is_sparse) {
      // With no values yet this allocates the offsets alone, which tell how many there will be.
      allocate_parts(to);
      const Stopwatch counting = store.stopwatch();
      to.value_count = store.device().count_nonzeros(from, to.row_offsets);
      event.time_ns = counting.elapsed_ns();
    } else {
      to.value_count = uint64_t{to.rows} * to.columns;
    }
    allocate_parts(to);
    const Stopwatch watch = store.stopwatch();
    if (to.value_count)
      (store.device().*(to.is_sparse ? &PoolDevice::dense_to_sparse : &PoolDevice::sparse_to_dense))(from,
                                                                                                     to);
    event.bytes = bytes_of(to);
    watch.record(event);
  } catch (...) {
    release_parts(to, &BlockStore::recycle);
    throw;
  }
  std::swap(buffer.device, buffer.converted);
  declare(buffer);
  release_parts(buffer.converted, &BlockStore::recycle);
}

void Residency::drop(ManagedBuffer& buffer) {
  buffer.declaration = {};
  leave_shadow_store(buffer);
  release_parts(buffer.device, &BlockStore::recycle);
}

void Residency::allocate_parts(DeviceMatrix& matrix) {
  for (const Part& part : parts_of(matrix))
    if (matrix.*part.block == DeviceBlock::none) matrix.*part.block = allocate(part.bytes);
}

void Residency::release_parts(DeviceMatrix& matrix, void (BlockStore::*release)(DeviceBlock, uint64_t)) {
  for (const Part& part : parts_of(matrix))
    (store.*release)(std::exchange(matrix.*part.block, DeviceBlock::none), part.bytes);
}

BufferPoolState Residency::state() const {
  BufferPoolState state{.cached = store.cached(),
                        .scratch = {scratch.size(), scratch.size()},
                        .shadow_bytes = shadow_bytes_,
                        .shadow_budget_bytes = options.shadow_bytes,
                        .device_free_bytes = store.device().free_bytes(),
                        .device_total_bytes = store.device().total_bytes()};
  for (const auto& [id, each] : scratch) state.scratch.bytes += each.bytes;
  for (const auto& [id, buffer] : buffers) {
    state.shadow_objects += buffer.shadow.has_value();
    auto& usage = buffer.is_locked() ? state.locked : buffer.dirty ? state.dirty : state.clean;
    const uint64_t blocks_before = usage.blocks;
    add_blocks(usage, buffer.device);
    add_blocks(usage, buffer.converted);
    usage.objects += usage.blocks > blocks_before;
  }
  for (const auto& usage : {state.locked, state.dirty, state.clean, state.cached, state.scratch}) {
    state.total.objects += usage.objects;
    state.total.blocks += usage.blocks;
    state.total.bytes += usage.bytes;
  }
  return state;
}

}  // namespace memtally::pool
