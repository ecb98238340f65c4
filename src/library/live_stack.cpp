#include "library/live_stack.hpp"

#include <absl/container/flat_hash_map.h>

#include <memory>

#include "core/stack_body.hpp"
#include "library/loaded_modules.hpp"

namespace memtally::library {
namespace {

class CapturedStack final : public core::StackBody {
 public:
  explicit CapturedStack(const unwind::Walker& walker)
      : sites_(call_sites_of(walker.frames())), is_truncated_(walker.is_truncated()) {
    fingerprint_ = 1 + is_truncated_;
    for (const CallSite& site : sites_) {
      fingerprint_ = unwind::extend_hash(fingerprint_, reinterpret_cast<uintptr_t>(site.module));
      fingerprint_ = unwind::extend_hash(fingerprint_, site.offset);
    }
  }

  std::vector<Frame> frames() const override {
    std::vector<Frame> named;
    if (is_truncated_) named.push_back({.function = "[truncated]"});
    for (const CallSite& site : sites_) append_frames(site, named);
    return named;
  }

 private:
  std::vector<CallSite> sites_;
  bool is_truncated_;
};

/// A stack that its thread has seen lately costs a walk and one look-up, and allocates nothing.
class ThreadStacks {
 public:
  Stack capture(const unwind::Registers& caller) {
    notice_unloads();
    walker_.walk(caller);
    if (const auto known = seen_.find(walker_.hash()); known != seen_.end()) return known->second;

    if (frames_seen_ > kMaxFramesSeen) {
      seen_.clear();
      frames_seen_ = 0;
    }
    frames_seen_ += walker_.frames().size() + 1;
    return seen_.emplace(walker_.hash(), core::StackBody::wrap(std::make_shared<CapturedStack>(walker_)))
        .first->second;
  }

 private:
  static constexpr size_t kMaxFramesSeen = 256 << 10;  ///< 4 MiB of call sites.

  unwind::Walker walker_{};
  absl::flat_hash_map<uint64_t, Stack> seen_;
  size_t frames_seen_ = 0;
};

constinit thread_local ThreadStacks* thread_stacks = nullptr;
constinit thread_local bool thread_is_ending = false;

struct ThreadStacksOwner {
  ThreadStacksOwner() { thread_stacks = new ThreadStacks; }
  ~ThreadStacksOwner() {
    delete std::exchange(thread_stacks, nullptr);
    thread_is_ending = true;
  }
};

[[gnu::noinline]] Stack capture_without_cache(const unwind::Registers& caller) {
  // Static destructors, among others, run after the thread's own variables are gone.
  if (thread_is_ending) return std::make_unique<ThreadStacks>()->capture(caller);
  static thread_local const ThreadStacksOwner owner;
  return thread_stacks->capture(caller);
}

}  // namespace

Stack Origin::stack() const {
  if (supplied_) return *supplied_;
  return thread_stacks ? thread_stacks->capture(caller_) : capture_without_cache(caller_);
}

}  // namespace memtally::library

[[gnu::noinline]] memtally::Stack memtally::Stack::capture() {
  return library::Origin(unwind::caller()).stack();
}
