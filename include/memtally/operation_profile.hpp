// Which operations a runtime ran, in what order, for how long and from where. See
// docs/library/operation-profile.md.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "memtally/abi.hpp"
#include "memtally/clock.hpp"
#include "memtally/error.hpp"
#include "memtally/stack_tree.hpp"

namespace memtally {
namespace detail {
struct Scope;
}
namespace library {
class ProfileState;
}

/// The calls of one name, one category, or one of each.
struct MEMTALLY_ABI_STRING OperationTimes {
  std::string name;             ///< Empty in a row for a whole category.
  std::string category;         ///< Empty in a row for a whole name.
  uint64_t count = 0;           ///< The number of calls.
  uint64_t total_ns = 0;        ///< Their sum.
  uint64_t min_ns = 0;          ///< The shortest.
  uint64_t max_ns = 0;          ///< The longest.
  double mean_ns = 0;           ///< Their mean.
  double median_ns = 0;         ///< An estimate, within 1/32 of the true median.
  double percent_of_calls = 0;  ///< Of all operations; for a phase, of all phases.
  double percent_of_time = 0;   ///< Likewise.
};

/// How often one operation directly followed another on the same thread.
struct MEMTALLY_ABI_STRING OperationPair {
  std::string previous;  ///< The name, or the category, of the one that ended first.
  std::string current;   ///< That of the one that ended next.
  uint64_t count = 0;    ///< On all threads together.

  /// Compares every field.
  bool operator==(const OperationPair&) const = default;
};

/// A profile's tables at one moment. Times are by falling total and pairs by falling count, then by name.
struct MEMTALLY_ABI_CONTAINER OperationFigures {
  uint64_t total_calls = 0;                   ///< Of all operations.
  uint64_t total_ns = 0;                      ///< Their sum.
  std::vector<OperationTimes> by_name;        ///< One row per name.
  std::vector<OperationTimes> by_category;    ///< One row per category.
  std::vector<OperationTimes> long_calls;     ///< The calls over the threshold, per category and name.
  std::vector<OperationTimes> phases;         ///< One row per phase. Phases count in no other figure.
  std::vector<OperationPair> name_pairs;      ///< By name.
  std::vector<OperationPair> category_pairs;  ///< By category.
  uint64_t lost_calls = 0;                    ///< Missing because the profile could not allocate.

  /// The first `rows` of each table.
  std::string text(size_t rows = 10) const;
};

/// What is fixed when a profile is made.
struct MEMTALLY_ABI_CONTAINER ProfileOptions {
  uint64_t long_call_ns = 100'000;           ///< A long call is strictly longer than this.
  std::vector<std::string> trim_patterns{};  ///< For its trees, as StackTree takes them.
  Clock clock{};                             ///< What times its scopes.
};

/// Thread-safe. Each thread counts in tables of its own, which a query adds up.
///
/// Under `memtally run`, operations reach the capture whatever the mode.
class OperationProfile {
 public:
  /// What is kept.
  enum class Mode : uint8_t {
    off,         ///< Nothing, and listeners are not called.
    operations,  ///< The figures and the named trees.
    methods,     ///< The method tree.
    all,         ///< Both.
  };
  /// Runs on the operation's thread with no lock held. It must not throw.
  using Listener =
      std::function<void(std::string_view name, std::string_view category, uint64_t duration_ns)>;

  /// An empty profile.
  explicit OperationProfile(Mode mode = Mode::off, ProfileOptions options = {});
  /// Its scopes must have ended.
  ~OperationProfile();
  OperationProfile(const OperationProfile&) = delete;
  OperationProfile& operator=(const OperationProfile&) = delete;

  /// Applies to the operations that begin from now on.
  void set_mode(Mode mode);
  /// What is being kept.
  Mode mode() const;

  /// An operation that the caller timed has just ended, at the caller's stack unless another is given.
  /// `category` is the caller's class of operations, such as "BLAS". OperationScope does the timing for you.
  void record(std::string_view name, std::string_view category, uint64_t duration_ns,
              const std::optional<Stack>& stack = {});
  /// Counts one event in the tree named `cause`, such as "strided access".
  void record_cause(std::string_view cause, const std::optional<Stack>& stack = {});

  /// Has `listener` called once per operation. Returns its id. Throws Error if it is empty.
  uint64_t add_listener(Listener listener);
  /// Returns whether there was such a listener. A call on another thread may still be reaching it.
  bool remove_listener(uint64_t id);

  /// The counts, pairs and times.
  OperationFigures figures() const;
  /// Where operations were called from, weighted by their durations.
  StackTree method_tree() const;
  /// Where each cause was recorded from.
  MEMTALLY_ABI_CONTAINER std::map<std::string, StackTree> named_trees() const;

  /// Removes every row and tree, and each thread's previous operation. The mode and the listeners stay.
  void reset();

 private:
  friend detail::Scope;
  friend library::ProfileState;
  std::atomic<uint8_t> sinks_;  // Where an operation goes. Zero is all that an idle scope reads.
  std::unique_ptr<library::ProfileState> state_;
};

}  // namespace memtally
