// The pool's rules: who may lock, convert and free what. Residency does the moving.
#include "memtally/buffer_pool.hpp"

#include <fmt/format.h>

#include <mutex>

#include "library/pool/matrix_rules.hpp"
#include "library/pool/residency.hpp"

namespace memtally {
namespace {

using pool::ManagedBuffer;

BufferPoolOptions checked_options(BufferPoolOptions options) {
  if (!(options.utilisation > 0 && options.utilisation <= 1))
    throw Error(ErrorCode::invalid_argument,
                fmt::format("the utilisation is {}, and must be above 0 and at most 1", options.utilisation));
  if (options.policy > EvictionPolicy::min_evict)
    throw Error(ErrorCode::invalid_argument, "the policy is not an EvictionPolicy");
  if (!options.warn) options.warn = [](std::string_view text) { fmt::print(stderr, "memtally: {}\n", text); };
  return options;
}

void require_unlocked(const ManagedBuffer& buffer, bool readers_are_fine = false) {
  if (buffer.write_lock || (buffer.read_locks && !readers_are_fine))
    throw Error(ErrorCode::lock_conflict, fmt::format("the buffer {:?} is locked for {}", buffer.name,
                                                      buffer.write_lock ? "writing" : "reading"));
}

/// Runs `work` with the buffer safe from eviction.
template <class Work>
void while_pinned(ManagedBuffer& buffer, const Work& work) {
  struct Pin {
    uint32_t& locks;
    ~Pin() { --locks; }
  } const pin{++buffer.read_locks};
  work();
}

void mark_written(ManagedBuffer& buffer) {
  buffer.dirty = true;
  buffer.host.reset();
}

}  // namespace

class BufferPool::Impl {
 public:
  Impl(const BufferPool* owner, PoolDevice& device, BufferPoolOptions options)
      : residency(device, std::move(options)), owner_(owner) {}

  /// Every call starts with this.
  [[nodiscard]] std::unique_lock<std::mutex> enter(std::string_view operation = {}) {
    std::unique_lock lock(mutex_);
    residency.store.set_operation(operation);
    return lock;
  }

  PoolBuffer add(std::string_view name, DeviceMatrix shape, std::shared_ptr<const Matrix> host) {
    const auto lock = enter();
    ManagedBuffer buffer{std::string(name), shape.precision, shape, {}, std::move(host)};
    if (residency.options.narrow) buffer.device.precision = Precision::f32;
    residency.buffers.emplace(last_buffer_id_ + 1, std::move(buffer));
    return {owner_, ++last_buffer_id_};
  }

  ManagedBuffer& find(PoolBuffer handle, ErrorCode if_destroyed = ErrorCode::unknown_buffer) {
    if (handle.pool != owner_ || handle.id == 0 || handle.id > last_buffer_id_)
      throw Error(ErrorCode::unknown_buffer, "the buffer was not created by this pool");
    const auto found = residency.buffers.find(handle.id);
    if (found == residency.buffers.end())
      throw Error(if_destroyed, fmt::format("buffer {} has been destroyed", handle.id));
    return found->second;
  }

  void note_use(ManagedBuffer& buffer) {
    buffer.last_use = ++use_count_;
    ++buffer.uses;
  }

  void convert(PoolBuffer handle, bool to_sparse, std::string_view operation) {
    const auto lock = enter(operation);
    ManagedBuffer& buffer = find(handle);
    require_unlocked(buffer);
    if (buffer.device.is_sparse == to_sparse) return;
    if (to_sparse && buffer.device.value_count > UINT32_MAX)
      throw Error(ErrorCode::invalid_argument,
                  fmt::format("the buffer {:?} has more values than 32-bit offsets can count", buffer.name));
    pool::require_dense_size(buffer.device.rows, buffer.device.columns);
    while_pinned(buffer, [&] {
      residency.bring_to_device(buffer, true);
      note_use(buffer);
      residency.convert(buffer);
    });
    // Otherwise an eviction would bring the old layout back.
    mark_written(buffer);
  }

  pool::Residency residency;
  uint64_t last_scratch_id = 0;

 private:
  const BufferPool* const owner_;
  std::mutex mutex_;
  uint64_t last_buffer_id_ = 0;
  uint64_t use_count_ = 0;
};

BufferPool::BufferPool(PoolDevice& device, BufferPoolOptions options)
    : impl_(std::make_unique<Impl>(this, device, checked_options(std::move(options)))) {}

BufferPool::~BufferPool() = default;

PoolBuffer BufferPool::create(std::string_view name, Matrix contents) {
  pool::require_consistent(contents);
  const DeviceMatrix shape{contents.rows, contents.columns, contents.precision(),
                           contents.layout != Matrix::Layout::dense, pool::count_of(contents.values)};
  return impl_->add(name, shape, std::make_shared<Matrix>(std::move(contents)));
}

PoolBuffer BufferPool::create(std::string_view name, uint32_t rows, uint32_t columns, Precision precision) {
  if (precision > Precision::f64) throw Error(ErrorCode::invalid_argument, "the precision is not f32 or f64");
  pool::require_dense_size(rows, columns);
  return impl_->add(name, {rows, columns, precision, false, uint64_t{rows} * columns}, nullptr);
}

void BufferPool::destroy(PoolBuffer handle, std::string_view operation) {
  const auto lock = impl_->enter(operation);
  ManagedBuffer& buffer = impl_->find(handle, ErrorCode::double_free);
  require_unlocked(buffer);
  impl_->residency.drop(buffer);
  impl_->residency.buffers.erase(handle.id);
}

DeviceMatrix BufferPool::acquire(PoolBuffer handle, Access access, std::string_view operation) {
  if (access > Access::update)
    throw Error(ErrorCode::invalid_argument, "the access is not read, write or update");
  const auto lock = impl_->enter(operation);
  ManagedBuffer& buffer = impl_->find(handle);
  require_unlocked(buffer, access == Access::read);
  // A sparse buffer's indices say which values there are to overwrite.
  const bool keep_values = access != Access::write || buffer.device.is_sparse;
  while_pinned(buffer, [&] { impl_->residency.bring_to_device(buffer, keep_values); });
  if (access == Access::read) {
    ++buffer.read_locks;
  } else {
    buffer.write_lock = true;
    mark_written(buffer);
  }
  return buffer.device;
}

void BufferPool::release(PoolBuffer handle) {
  const auto lock = impl_->enter();
  ManagedBuffer& buffer = impl_->find(handle);
  if (!buffer.is_locked())
    throw Error(ErrorCode::not_locked, fmt::format("the buffer {:?} is not locked", buffer.name));
  if (buffer.write_lock)
    buffer.write_lock = false;
  else
    --buffer.read_locks;
  impl_->note_use(buffer);
}

std::shared_ptr<const Matrix> BufferPool::read(PoolBuffer handle, std::string_view operation) {
  const auto lock = impl_->enter(operation);
  ManagedBuffer& buffer = impl_->find(handle);
  require_unlocked(buffer, true);
  impl_->residency.bring_to_host(buffer);
  return buffer.host;
}

void BufferPool::to_dense(PoolBuffer buffer, std::string_view operation) {
  impl_->convert(buffer, false, operation);
}

void BufferPool::to_sparse(PoolBuffer buffer, std::string_view operation) {
  impl_->convert(buffer, true, operation);
}

ScratchBlock BufferPool::allocate_scratch(uint64_t bytes, bool zeroed, std::string_view operation) {
  if (bytes == 0) return {};
  const auto lock = impl_->enter(operation);
  const DeviceBlock block = impl_->residency.allocate(bytes, zeroed);
  const ScratchBlock scratch{this, ++impl_->last_scratch_id, block, bytes};
  impl_->residency.scratch.emplace(scratch.id, scratch);
  return scratch;
}

void BufferPool::free_scratch(const ScratchBlock& scratch, std::string_view operation) {
  if (scratch.id == 0 && scratch.block == DeviceBlock::none) return;
  const auto lock = impl_->enter(operation);
  if (scratch.pool != this || scratch.id == 0 || scratch.id > impl_->last_scratch_id)
    throw Error(ErrorCode::unknown_block, "the block was not allocated by this pool");
  const auto freed = impl_->residency.scratch.extract(scratch.id);
  if (!freed) throw Error(ErrorCode::double_free, fmt::format("scratch block {} has been freed", scratch.id));
  impl_->residency.store.recycle(freed.mapped().block, freed.mapped().bytes);
}

void BufferPool::clear_cache(std::string_view operation) {
  const auto lock = impl_->enter(operation);
  impl_->residency.store.clear_cache();
}

BufferStatus BufferPool::status(PoolBuffer handle) const {
  const auto lock = impl_->enter();
  const ManagedBuffer& buffer = impl_->find(handle);
  return {buffer.on_device, buffer.dirty, buffer.shadow.has_value(), buffer.read_locks, buffer.write_lock};
}

BufferPoolState BufferPool::state() const {
  const auto lock = impl_->enter();
  return impl_->residency.state();
}

}  // namespace memtally
