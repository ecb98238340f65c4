// What a runtime puts in its own code: scopes, a step marker, and the pools and buffers that it holds.
//
// Each reaches an object in the process if that is switched on, and the capture if the program runs under
// `memtally run`. With MEMTALLY_DISABLE defined, all of them are empty and need no library to link.
// See docs/library/README.md.
#pragma once

#include <atomic>
#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "memtally/buffer_log.hpp"
#include "memtally/operation_profile.hpp"

namespace memtally {

/// The profile of the scopes that are given none, and of the C API. It starts off, and is never destroyed.
OperationProfile& default_profile();

/// The log of the pools and buffers that are given none, and of the C API. It starts off, and is never
/// destroyed.
BufferLog& default_buffer_log();

class CounterRegistry;
/// The registry of the C API's counters. It is never destroyed.
CounterRegistry& default_counters();

/// Not part of the API.
namespace detail {

template <class... Arguments>
concept HasTemporaryString = (std::same_as<const Arguments, const std::string> || ...);

// default_profile(), or null until its first use. It spares an idle scope the guard of a static variable.
extern std::atomic<OperationProfile*> made_default_profile;

struct Scope {
  // Whether there may be anything to open. A null profile is the default one.
  [[gnu::always_inline]] bool prepare(OperationProfile* to, std::string_view name_text,
                                      std::string_view category_text, bool phase) {
    if (to && to->sinks_.load(std::memory_order_relaxed) == 0) [[likely]]
      return false;
    name = name_text.data();
    name_size = name_text.size();
    category = category_text.data();
    category_size = category_text.size();
    is_phase = phase;
    return true;
  }
  [[gnu::always_inline]] void begin(OperationProfile* to, std::string_view name_text,
                                    std::string_view category_text, bool phase) {
    if (prepare(to, name_text, category_text, phase)) open(to);
  }
  [[gnu::always_inline]] void end() {
    if (profile) [[unlikely]]
      close();
  }
  void open(OperationProfile* to) noexcept;
  void close() noexcept;

  library::ProfileState* profile = nullptr;  // Null unless it is open. The rest is then not set.
  const char* name;
  size_t name_size;
  const char* category;
  size_t category_size;
  uint64_t begin_ns;
  Stack* stack;
  uint8_t sinks;
  bool is_phase;
};

}  // namespace detail

#ifndef MEMTALLY_DISABLE

/// Times one operation, from here to the end of the block, on whichever thread that is reached. The texts are
/// not copied: they must last as long as the scope.
class OperationScope {
 public:
  /// `category` is your own class of operations, such as "BLAS".
  [[nodiscard, gnu::always_inline]] explicit OperationScope(std::string_view name,
                                                            std::string_view category = {}) {
    scope_.begin(detail::made_default_profile, name, category, false);
  }
  /// The same, in a profile of your own.
  [[nodiscard, gnu::always_inline]] OperationScope(OperationProfile& profile, std::string_view name,
                                                   std::string_view category = {}) {
    scope_.begin(&profile, name, category, false);
  }
  /// A temporary string would be gone before the scope.
  template <class... Arguments>
  requires detail::HasTemporaryString<Arguments...>
  explicit OperationScope(Arguments&&...) = delete;
  OperationScope(const OperationScope&) = delete;
  OperationScope& operator=(const OperationScope&) = delete;
  /// Ends the operation.
  ~OperationScope() { scope_.end(); }

 private:
  detail::Scope scope_;
};

/// Like OperationScope, for a stretch of the program that holds operations, such as "backward".
class PhaseScope {
 public:
  /// The name is not copied.
  [[nodiscard, gnu::always_inline]] explicit PhaseScope(std::string_view name) {
    scope_.begin(detail::made_default_profile, name, {}, true);
  }
  /// The same, in a profile of your own.
  [[nodiscard, gnu::always_inline]] PhaseScope(OperationProfile& profile, std::string_view name) {
    scope_.begin(&profile, name, {}, true);
  }
  /// A temporary string would be gone before the scope.
  template <class... Arguments>
  requires detail::HasTemporaryString<Arguments...>
  explicit PhaseScope(Arguments&&...) = delete;
  PhaseScope(const PhaseScope&) = delete;
  PhaseScope& operator=(const PhaseScope&) = delete;
  /// Ends the phase.
  ~PhaseScope() { scope_.end(); }

 private:
  detail::Scope scope_;
};

/// One iteration of the main loop is over. A capture then gives growth per step.
void mark_step();

/// Declares a pool or arena for as long as this lives. Its end also ends the buffers that are still in it,
/// so a TrackedBuffer that outlives its pool is destroyed twice, which the log notes as an anomaly.
class TrackedPool {
 public:
  /// Declares nothing, like one that has been moved from.
  TrackedPool() = default;
  /// Declares `pool`.
  [[nodiscard]] explicit TrackedPool(const PoolInfo& pool);
  /// The same, in a log of your own, which must outlive this.
  [[nodiscard]] TrackedPool(BufferLog& log, const PoolInfo& pool);
  /// Takes over the declaration.
  TrackedPool(TrackedPool&& other) noexcept : log_(other.log_), id_(std::exchange(other.id_, 0)) {}
  /// Ends this declaration and takes over the other.
  TrackedPool& operator=(TrackedPool&& other) noexcept;
  /// As BufferLog::destroy_pool.
  ~TrackedPool();

  /// For BufferInfo::pool. 0 if nothing is declared.
  uint64_t id() const { return id_; }

 private:
  BufferLog* log_ = nullptr;
  uint64_t id_ = 0;
};

/// Declares a buffer or a view for as long as this lives: make it a member of your own buffer type.
class TrackedBuffer {
 public:
  /// Declares nothing, like one that has been moved from.
  TrackedBuffer() = default;
  /// Declares `buffer`.
  [[nodiscard]] explicit TrackedBuffer(const BufferInfo& buffer);
  /// The same, in a log of your own, which must outlive this.
  [[nodiscard]] TrackedBuffer(BufferLog& log, const BufferInfo& buffer);
  /// Takes over the declaration.
  TrackedBuffer(TrackedBuffer&& other) noexcept : log_(other.log_), id_(std::exchange(other.id_, 0)) {}
  /// Ends this declaration and takes over the other.
  TrackedBuffer& operator=(TrackedBuffer&& other) noexcept;
  /// As BufferLog::destroy.
  ~TrackedBuffer();

  /// For BufferInfo::view_of, and for the log's queries. 0 if nothing is declared.
  uint64_t id() const { return id_; }
  /// As BufferLog::add_reference.
  void add_reference(uint64_t holder);
  /// As BufferLog::remove_reference.
  void remove_reference(uint64_t holder);

 private:
  BufferLog* log_ = nullptr;
  uint64_t id_ = 0;
};

#else

namespace detail {

// Stand-ins for a braced PoolInfo and BufferInfo. The real ones allocate, even if nothing reads them.
struct Ignored {
  template <class... Values>
  constexpr Ignored(const Values&...) {}
};
struct IgnoredPool {
  Ignored name{}, bytes{}, device{};
};
struct IgnoredBuffer {
  Ignored id{}, name{}, data_type{}, length{}, bytes{}, shape{}, pool{}, device{}, references{}, view_of{},
      strides{}, array_kind{};
};

}  // namespace detail

// The same interface, doing nothing. The namespace lets files built either way link into one program.
inline namespace disabled {

struct OperationScope {
  explicit OperationScope(std::string_view, std::string_view = {}) {}
  OperationScope(OperationProfile&, std::string_view, std::string_view = {}) {}
};

struct PhaseScope {
  explicit PhaseScope(std::string_view) {}
  PhaseScope(OperationProfile&, std::string_view) {}
};

inline void mark_step() {}

struct TrackedPool {
  TrackedPool() = default;
  explicit TrackedPool(const detail::IgnoredPool&) {}
  explicit TrackedPool(const std::derived_from<PoolInfo> auto&) {}
  TrackedPool(BufferLog&, const detail::IgnoredPool&) {}
  TrackedPool(BufferLog&, const std::derived_from<PoolInfo> auto&) {}
  uint64_t id() const { return 0; }
};

struct TrackedBuffer {
  TrackedBuffer() = default;
  explicit TrackedBuffer(const detail::IgnoredBuffer&) {}
  explicit TrackedBuffer(const std::derived_from<BufferInfo> auto&) {}
  TrackedBuffer(BufferLog&, const detail::IgnoredBuffer&) {}
  TrackedBuffer(BufferLog&, const std::derived_from<BufferInfo> auto&) {}
  uint64_t id() const { return 0; }
  void add_reference(uint64_t) {}
  void remove_reference(uint64_t) {}
};

}  // namespace disabled

#endif

}  // namespace memtally
