// Nothing that takes its caller's stack may be inlined, even by a link-time optimiser.
#include "memtally/instrument.hpp"

#include "library/buffers/log_state.hpp"
#include "library/operations/profile_state.hpp"
#include "library/recorder.hpp"

namespace memtally {
namespace {

using library::LogState;
using library::Origin;
using library::ProfileState;

}  // namespace

OperationProfile& default_profile() {
  static auto* const profile = new OperationProfile;
  return *profile;
}

BufferLog& default_buffer_log() {
  static auto* const log = new BufferLog;
  return *log;
}

constinit std::atomic<OperationProfile*> detail::made_default_profile;

[[gnu::noinline]] void detail::Scope::open(OperationProfile* to) noexcept {
  ProfileState::open(*this, to, __builtin_return_address(0));
}

void detail::Scope::close() noexcept { profile->close(*this); }

void mark_step() {
  if (library::has_probe()) library::send(wire::Step{monotonic_ns()});
}

[[gnu::noinline]] TrackedPool::TrackedPool(const PoolInfo& pool)
    : log_(&default_buffer_log()),
      id_(LogState::of(*log_).create_pool(pool.name, pool.bytes, pool.device, Origin(unwind::caller()))) {}

[[gnu::noinline]] TrackedPool::TrackedPool(BufferLog& log, const PoolInfo& pool)
    : log_(&log),
      id_(LogState::of(log).create_pool(pool.name, pool.bytes, pool.device, Origin(unwind::caller()))) {}

[[gnu::noinline]] TrackedPool& TrackedPool::operator=(TrackedPool&& other) noexcept {
  const uint64_t taken = std::exchange(other.id_, 0);
  if (id_) LogState::of(*log_).destroy_pool(id_, Origin(unwind::caller()));
  log_ = other.log_;
  id_ = taken;
  return *this;
}

[[gnu::noinline]] TrackedPool::~TrackedPool() {
  if (id_) LogState::of(*log_).destroy_pool(id_, Origin(unwind::caller()));
}

[[gnu::noinline]] TrackedBuffer::TrackedBuffer(const BufferInfo& buffer)
    : log_(&default_buffer_log()), id_(LogState::of(*log_).create(buffer, Origin(unwind::caller()))) {}

[[gnu::noinline]] TrackedBuffer::TrackedBuffer(BufferLog& log, const BufferInfo& buffer)
    : log_(&log), id_(LogState::of(log).create(buffer, Origin(unwind::caller()))) {}

[[gnu::noinline]] TrackedBuffer& TrackedBuffer::operator=(TrackedBuffer&& other) noexcept {
  const uint64_t taken = std::exchange(other.id_, 0);
  if (id_) LogState::of(*log_).destroy(id_, Origin(unwind::caller()));
  log_ = other.log_;
  id_ = taken;
  return *this;
}

[[gnu::noinline]] TrackedBuffer::~TrackedBuffer() {
  if (id_) LogState::of(*log_).destroy(id_, Origin(unwind::caller()));
}

[[gnu::noinline]] void TrackedBuffer::add_reference(uint64_t holder) {
  if (id_) LogState::of(*log_).set_reference(id_, holder, true, Origin(unwind::caller()));
}

[[gnu::noinline]] void TrackedBuffer::remove_reference(uint64_t holder) {
  if (id_) LogState::of(*log_).set_reference(id_, holder, false, Origin(unwind::caller()));
}

}  // namespace memtally
