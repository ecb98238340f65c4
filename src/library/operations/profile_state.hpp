// What lies behind an OperationProfile, for the scopes and the C API as well as for the class itself.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string_view>
#include <thread>

#include "library/operations/operation_stats.hpp"
#include "library/stacks/live_stack.hpp"
#include "memtally/instrument.hpp"

namespace memtally::library {

class ProfileState {
 public:
  /// The bits of OperationProfile::sinks_. The first two spell its Mode.
  static constexpr uint8_t kToFigures = 1, kToMethodTree = 2, kToCapture = 4;
  static constexpr uint8_t kModeBits = kToFigures | kToMethodTree;

  explicit ProfileState(ProfileOptions options);

  /// For a scope that has been prepared. Its stack starts at the return address `innermost`.
  static void open(detail::Scope& scope, OperationProfile* profile, const void* innermost) noexcept;
  void close(detail::Scope& scope) noexcept;

 private:
  friend OperationProfile;
  using Listeners = std::map<uint64_t, std::shared_ptr<OperationProfile::Listener>>;

  /// Only queries contend for a shard, so its lock can do with one atomic instruction where a mutex has two.
  class ShardLock {
   public:
    void lock() {
      while (is_held_.exchange(true, std::memory_order_acquire))
        [[unlikely]] std::this_thread::sleep_for(std::chrono::microseconds(20));
    }
    void unlock() { is_held_.store(false, std::memory_order_release); }

   private:
    std::atomic<bool> is_held_ = false;
  };

  struct alignas(64) Shard {
    ShardLock mutex;
    library::OperationStats stats;
    uint64_t thread_serial = 0;
  };

  void count(std::string_view name, std::string_view category, uint64_t duration_ns, uint8_t sinks,
             const Stack* stack);
  void tell_listeners(std::string_view name, std::string_view category, uint64_t duration_ns);
  Shard& own_shard();
  Shard& take_shard();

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
