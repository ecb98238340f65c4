// What lies behind an OperationProfile, for the scopes and the C API as well as for the class itself.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string_view>

#include "core/operation_tally.hpp"
#include "library/live_stack.hpp"
#include "memtally/instrument.hpp"

namespace memtally::library {

class ProfileState {
 public:
  /// The bits of OperationProfile::sinks_. The first two spell its Mode.
  static constexpr uint8_t kToFigures = 1, kToMethodTree = 2, kToCapture = 4;
  static constexpr uint8_t kModeBits = kToFigures | kToMethodTree;

  explicit ProfileState(ProfileOptions options);

  /// Inlined into a public function, whose caller is then the scope's origin. `scope` must be closed.
  [[gnu::always_inline]] static void begin(detail::Scope& scope, OperationProfile& profile,
                                           std::string_view name, std::string_view category,
                                           bool is_phase) noexcept {
    const uint8_t sinks = profile.sinks_.load(std::memory_order_relaxed);
    if (sinks == 0) return;
    scope = {profile.state_.get(),
             name.data(),
             name.size(),
             category.data(),
             category.size(),
             0,
             nullptr,
             sinks,
             is_phase};
    scope.profile->open(scope, Origin(unwind::caller()));
  }
  void end(detail::Scope& scope) noexcept;

 private:
  friend OperationProfile;
  using Listeners = std::map<uint64_t, std::shared_ptr<OperationProfile::Listener>>;

  /// Only queries contend for its lock.
  struct alignas(64) Shard {
    std::mutex mutex;
    core::OperationTally tally;
    uint64_t thread_serial = 0;
  };

  void open(detail::Scope& scope, const Origin& origin) noexcept;
  void count(std::string_view name, std::string_view category, uint64_t duration_ns, uint8_t sinks,
             const Stack* stack);
  Shard& own_shard();
  Shard& claim_shard();

  /// Running out of memory must not end a program that is unwinding through its scopes because of it.
  void or_count_as_lost(auto&& work) {
    try {
      work();
    } catch (const std::bad_alloc&) {
      ++lost_calls_;
    }
  }

  const ProfileOptions options_;
  const uint64_t serial_;
  std::atomic<bool> has_listeners_ = false;
  std::atomic<uint64_t> lost_calls_ = 0;
  StackTree method_tree_;

  std::mutex mutex_;  ///< For what follows. Taken before a shard's.
  /// By the address of a thread-local variable. Later threads reuse those, and with them the shards.
  std::map<const void*, Shard> shards_;
  std::map<std::string, StackTree, std::less<>> named_trees_;
  std::shared_ptr<const Listeners> listeners_ = std::make_shared<Listeners>();  ///< Replaced, never changed.
  uint64_t last_listener_ = 0;
};

}  // namespace memtally::library
