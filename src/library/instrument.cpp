// Nothing that takes its caller's stack may be inlined, even by a link-time optimiser.
#include "memtally/instrument.hpp"

#include "library/log_state.hpp"
#include "library/profile_state.hpp"
#include "library/recorder.hpp"

namespace memtally {
namespace {

using library::LogState;
using library::Origin;
using library::ProfileState;

/// Apart from default_profile, because in a shared library the call of an exported function is not inlined.
inline OperationProfile& the_default_profile() {
  static auto* const profile = new OperationProfile;
  return *profile;
}

}  // namespace

OperationProfile& default_profile() { return the_default_profile(); }

BufferLog& default_buffer_log() {
  static auto* const log = new BufferLog;
  return *log;
}

void detail::end(Scope& scope) noexcept { scope.profile->end(scope); }

[[gnu::noinline]] OperationScope::OperationScope(std::string_view name, std::string_view category) {
  ProfileState::begin(scope_, the_default_profile(), name, category, /*is_phase=*/false);
}

[[gnu::noinline]] OperationScope::OperationScope(OperationProfile& profile, std::string_view name,
                                                 std::string_view category) {
  ProfileState::begin(scope_, profile, name, category, /*is_phase=*/false);
}

[[gnu::noinline]] PhaseScope::PhaseScope(std::string_view name) {
  ProfileState::begin(scope_, the_default_profile(), name, {}, /*is_phase=*/true);
}

[[gnu::noinline]] PhaseScope::PhaseScope(OperationProfile& profile, std::string_view name) {
  ProfileState::begin(scope_, profile, name, {}, /*is_phase=*/true);
}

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
