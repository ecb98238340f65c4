// A value that can only be reached with its mutex held.
#pragma once

#include <mutex>

namespace memtally::base {

template <class T>
struct Guarded {
  /// A pointer that holds the mutex while it exists. So `lock()->size()` holds it for one statement.
  struct Locked {
    T* operator->() const { return &value; }
    std::lock_guard<std::mutex> lock;
    T& value;
  };
  Locked lock() { return {std::lock_guard(mutex_), value_}; }

 private:
  std::mutex mutex_;
  T value_{};
};

}  // namespace memtally::base
