#include "memtally/operation_profile.hpp"

#include <array>

#include "library/operations/profile_state.hpp"
#include "library/recorder.hpp"
#include "memtally/error.hpp"
#include "wire/annotations.hpp"

namespace memtally {
namespace library {
namespace {

/// Unlike an address, a serial number is never used again by another profile or thread.
uint64_t next_serial() {
  static constinit std::atomic<uint64_t> last;
  return ++last;
}

struct ThreadShards {
  struct Recent {
    uint64_t profile_serial = 0;
    void* shard = nullptr;
  };
  std::array<Recent, 8> recent;
  uint64_t serial = 0;
};
constinit thread_local ThreadShards thread_shards;

uint64_t token_of(const void* open_range) { return reinterpret_cast<uintptr_t>(open_range); }

}  // namespace

ProfileState::ProfileState(ProfileOptions options)
    : options_(std::move(options)),
      serial_(next_serial()),
      method_tree_(StackTree::Unit::nanoseconds, options_.trim_patterns) {}

[[gnu::noinline]] void ProfileState::open(detail::Scope& scope, OperationProfile* profile,
                                          const void* innermost) noexcept {
  if (!profile) detail::made_default_profile = profile = &default_profile();
  scope.sinks = profile->sinks_.load(std::memory_order_relaxed);
  if (scope.sinks == 0) return;
  ProfileState& state = *(scope.profile = profile->state_.get());
  scope.stack = nullptr;
  if (scope.sinks & kToMethodTree && !scope.is_phase) {
    const Origin origin(unwind::skip_to(unwind::caller(), reinterpret_cast<uintptr_t>(innermost)));
    state.or_count_as_lost([&] { scope.stack = std::make_unique<Stack>(origin.stack()).release(); });
  }
  if (scope.sinks & kToCapture) {
    send(wire::OperationBegin{.time_ns = monotonic_ns(),
                              .name = {scope.name, scope.name_size},
                              .category = {scope.category, scope.category_size},
                              .is_phase = scope.is_phase,
                              .token = token_of(&scope)},
         innermost);
  }
  scope.begin_ns = scope.sinks & kModeBits ? state.options_.clock.now_ns() : 0;
}

void ProfileState::close(detail::Scope& scope) noexcept {
  scope.profile = nullptr;
  const uint64_t end_ns = scope.sinks & kModeBits ? options_.clock.now_ns() : 0;
  if (scope.sinks & kToCapture) send(wire::OperationEnd{monotonic_ns(), token_of(&scope)});

  const std::string_view name(scope.name, scope.name_size);
  const uint64_t duration_ns = end_ns - scope.begin_ns;
  const std::unique_ptr<Stack> stack(scope.stack);
  or_count_as_lost([&] {
    if (!scope.is_phase)
      return count(name, {scope.category, scope.category_size}, duration_ns, scope.sinks, stack.get());
    if (!(scope.sinks & kToFigures)) return;
    Shard& shard = own_shard();
    const std::lock_guard lock(shard.mutex);
    shard.stats.add_phase(name, duration_ns);
  });
}

[[gnu::always_inline]] inline void ProfileState::count(std::string_view name, std::string_view category,
                                                       uint64_t duration_ns, uint8_t sinks,
                                                       const Stack* stack) {
  if (sinks & kToFigures) {
    Shard& shard = own_shard();
    const std::lock_guard lock(shard.mutex);
    shard.stats.add(name, category, duration_ns, duration_ns > options_.long_call_ns);
  }
  if (stack) method_tree_.record(duration_ns, *stack);
  if (has_listeners_.load(std::memory_order_relaxed) && sinks & kModeBits)
    tell_listeners(name, category, duration_ns);
}

void ProfileState::tell_listeners(std::string_view name, std::string_view category, uint64_t duration_ns) {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<const Listeners> listeners = listeners_;
  lock.unlock();
  for (const auto& [id, listener] : *listeners) (*listener)(name, category, duration_ns);
}

inline ProfileState::Shard& ProfileState::own_shard() {
  auto& recent = thread_shards.recent[serial_ % thread_shards.recent.size()];
  if (recent.profile_serial != serial_) [[unlikely]]
    recent = {serial_, &take_shard()};
  return *static_cast<Shard*>(recent.shard);
}

ProfileState::Shard& ProfileState::take_shard() {
  if (thread_shards.serial == 0) thread_shards.serial = next_serial();
  const std::lock_guard lock(mutex_);
  Shard& shard = shards_[&thread_shards];
  const std::lock_guard shard_lock(shard.mutex);
  if (std::exchange(shard.thread_serial, thread_shards.serial) != thread_shards.serial)
    shard.stats.forget_previous();
  return shard;
}

}  // namespace library

using library::ProfileState;

OperationProfile::OperationProfile(Mode mode, ProfileOptions options)
    : state_(std::make_unique<ProfileState>(std::move(options))) {
  set_mode(mode);
}

OperationProfile::~OperationProfile() = default;

void OperationProfile::set_mode(Mode mode) {
  sinks_ = (static_cast<uint8_t>(mode) & ProfileState::kModeBits) |
           (library::has_probe() ? ProfileState::kToCapture : 0);
}

OperationProfile::Mode OperationProfile::mode() const {
  return static_cast<Mode>(sinks_ & ProfileState::kModeBits);
}

[[gnu::noinline]] void OperationProfile::record(std::string_view name, std::string_view category,
                                                uint64_t duration_ns, const std::optional<Stack>& stack) {
  const uint8_t sinks = sinks_.load(std::memory_order_relaxed);
  if (sinks == 0) return;
  const library::Origin origin(unwind::caller(), stack);
  if (sinks & ProfileState::kToCapture) {
    const uint64_t now_ns = monotonic_ns();
    const uint64_t token = library::token_of(&origin);
    library::send(wire::OperationBegin{now_ns - std::min(now_ns, duration_ns), name, category, false, token},
                  origin.innermost());
    library::send(wire::OperationEnd{now_ns, token});
  }
  state_->or_count_as_lost([&] {
    if (!(sinks & ProfileState::kToMethodTree))
      return state_->count(name, category, duration_ns, sinks, nullptr);
    const Stack from = origin.stack();
    state_->count(name, category, duration_ns, sinks, &from);
  });
}

[[gnu::noinline]] void OperationProfile::record_cause(std::string_view cause,
                                                      const std::optional<Stack>& stack) {
  if (!(sinks_.load(std::memory_order_relaxed) & ProfileState::kToFigures)) return;
  const library::Origin origin(unwind::caller(), stack);
  state_->or_count_as_lost([&] {
    const Stack from = origin.stack();
    const std::lock_guard lock(state_->mutex_);
    auto& trees = state_->named_trees_;
    auto tree = trees.find(cause);
    if (tree == trees.end())
      tree = trees.try_emplace(std::string(cause), StackTree::Unit::events, state_->options_.trim_patterns)
                 .first;
    tree->second.record(1, from);
  });
}

uint64_t OperationProfile::add_listener(Listener listener) {
  if (!listener) throw Error(ErrorCode::invalid_argument, "a listener must not be empty");
  const std::lock_guard lock(state_->mutex_);
  auto listeners = std::make_shared<ProfileState::Listeners>(*state_->listeners_);
  listeners->emplace(++state_->last_listener_, std::make_shared<Listener>(std::move(listener)));
  state_->listeners_ = std::move(listeners);
  state_->has_listeners_ = true;
  return state_->last_listener_;
}

bool OperationProfile::remove_listener(uint64_t id) {
  const std::lock_guard lock(state_->mutex_);
  auto listeners = std::make_shared<ProfileState::Listeners>(*state_->listeners_);
  const bool removed = listeners->erase(id);
  state_->has_listeners_ = !listeners->empty();
  state_->listeners_ = std::move(listeners);
  return removed;
}

OperationFigures OperationProfile::figures() const {
  library::OperationSums sums;
  const std::lock_guard lock(state_->mutex_);
  for (auto& [thread, shard] : state_->shards_) {
    const std::lock_guard shard_lock(shard.mutex);
    sums.add(shard.stats);
  }
  OperationFigures figures = sums.figures();
  figures.lost_calls = state_->lost_calls_;
  return figures;
}

StackTree OperationProfile::method_tree() const { return state_->method_tree_; }

std::map<std::string, StackTree> OperationProfile::named_trees() const {
  const std::lock_guard lock(state_->mutex_);
  return {state_->named_trees_.begin(), state_->named_trees_.end()};
}

void OperationProfile::reset() {
  const std::lock_guard lock(state_->mutex_);
  for (auto& [thread, shard] : state_->shards_) {
    const std::lock_guard shard_lock(shard.mutex);
    shard.stats.clear();
  }
  state_->named_trees_.clear();
  state_->method_tree_.reset();
  state_->lost_calls_ = 0;
}

}  // namespace memtally
