// What the library throws. A call that is rejected for its arguments has changed nothing.
#pragma once

#include <stdexcept>
#include <string_view>

#include "memtally/abi.hpp"

namespace memtally {

/// The rule that a call broke. The numbers are fixed: new codes go at the end.
enum class ErrorCode {
  invalid_argument = 1,     ///< An argument is outside its range, and no code below says more.
  unreadable,               ///< A file cannot be read.
  malformed,                ///< Input is not in the format that it should have.
  unknown_buffer,           ///< The buffer log or the pool has no buffer with this id.
  invalid_name,             ///< A name is empty or has a character that its kind may not have.
  duplicate_name,           ///< The name is taken.
  invalid_category,         ///< A category's name is empty or not an identifier.
  unknown_category,         ///< The category is not registered.
  category_already_linked,  ///< The category already has a device, or a counter set.
  unknown_device,           ///< The device is not registered.
  unknown_set,              ///< The counter set is not registered.
  invalid_class,            ///< A counter's class is neither delta nor absolute.
  invalid_interpolation,    ///< A counter's interpolation is neither linear nor step.
  invalid_multiplier,       ///< A counter's multiplier is zero, infinite or not a number.
  invalid_description,      ///< A counter's description is empty or not printable ASCII.
  invalid_units,            ///< A counter's units are not an identifier.
  uid_overflow,             ///< There are no UIDs left.
  uid_in_use,               ///< The range of UIDs, or of local ids, overlaps another counter's.
  unknown_counter,          ///< No counter has this UID.
  lock_conflict,            ///< The buffer holds a lock that rules the call out.
  not_locked,               ///< The buffer that was to be released holds no lock.
  double_free,              ///< The block or buffer has been freed already.
  unknown_block,            ///< The pool does not own the block.
  out_of_memory,            ///< The device has no room, even after eviction.
  device_failure,           ///< The device or its driver failed for another reason.
  address_unavailable,      ///< The address to listen on is taken or not allowed.
};

/// The code as it is spelt above, such as "duplicate_name".
MEMTALLY_ABI_STD std::string_view to_string(ErrorCode code) noexcept;

/// A rejected or failed call. what() is the code's name, a colon and the detail.
class Error : public std::runtime_error {
 public:
  /// `detail` says what was given and what was expected.
  Error(ErrorCode code, std::string_view detail);

  /// The rule that was broken.
  ErrorCode code() const noexcept { return code_; }

 private:
  ErrorCode code_;
};

}  // namespace memtally
