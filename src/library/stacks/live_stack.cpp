#include "library/stacks/live_stack.hpp"

#include <absl/container/flat_hash_map.h>

#include <memory>

#include "library/stacks/loaded_modules.hpp"
#include "library/stacks/stack_body.hpp"

namespace memtally::library {
namespace {

class CapturedStack final : public library::StackBody {
 public:
  CapturedStack(std::vector<CallSite> sites, bool is_truncated)
      : sites_(std::move(sites)), is_truncated_(is_truncated) {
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
    // An unload cannot have misled a walk that met permanent modules alone, so those need not ask the loader.
    const Seen* known = walk(caller);
    if (known && known->is_permanent) return known->stack;
    if (const uint64_t unloads = notice_unloads(); std::exchange(unloads_, unloads) != unloads)
      known = walk(caller);
    return known ? known->stack : remember();
  }

 private:
  struct Seen {
    Stack stack;
    bool is_permanent = false;
  };
  static constexpr size_t kMaxFramesSeen = 256 << 10;  ///< 4 MiB of call sites.

  const Seen* walk(const unwind::Registers& caller) {
    walker_.walk(caller);
    const auto known = seen_.find(walker_.hash());
    return known == seen_.end() ? nullptr : &known->second;
  }

  Stack remember() {
    if (frames_seen_ > kMaxFramesSeen) {
      seen_.clear();
      frames_seen_ = 0;
    }
    frames_seen_ += walker_.frames().size() + 1;
    auto [sites, are_permanent] = call_sites_of(walker_.frames());
    Stack stack =
        library::StackBody::wrap(std::make_shared<CapturedStack>(std::move(sites), walker_.is_truncated()));
    seen_[walker_.hash()] = {stack, are_permanent};
    return stack;
  }

  unwind::Walker walker_{};
  absl::flat_hash_map<uint64_t, Seen> seen_;
  uint64_t unloads_ = 0;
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
