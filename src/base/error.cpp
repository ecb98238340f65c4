#include "memtally/error.hpp"

#include <string>

namespace memtally {

std::string_view to_string(ErrorCode code) noexcept {
  switch (code) {
    case ErrorCode::invalid_argument:
      return "invalid_argument";
    case ErrorCode::unreadable:
      return "unreadable";
    case ErrorCode::malformed:
      return "malformed";
    case ErrorCode::unknown_buffer:
      return "unknown_buffer";
    case ErrorCode::invalid_name:
      return "invalid_name";
    case ErrorCode::duplicate_name:
      return "duplicate_name";
    case ErrorCode::invalid_category:
      return "invalid_category";
    case ErrorCode::unknown_category:
      return "unknown_category";
    case ErrorCode::category_already_linked:
      return "category_already_linked";
    case ErrorCode::unknown_device:
      return "unknown_device";
    case ErrorCode::unknown_set:
      return "unknown_set";
    case ErrorCode::invalid_class:
      return "invalid_class";
    case ErrorCode::invalid_interpolation:
      return "invalid_interpolation";
    case ErrorCode::invalid_multiplier:
      return "invalid_multiplier";
    case ErrorCode::invalid_description:
      return "invalid_description";
    case ErrorCode::invalid_units:
      return "invalid_units";
    case ErrorCode::uid_overflow:
      return "uid_overflow";
    case ErrorCode::uid_in_use:
      return "uid_in_use";
    case ErrorCode::unknown_counter:
      return "unknown_counter";
    case ErrorCode::lock_conflict:
      return "lock_conflict";
    case ErrorCode::not_locked:
      return "not_locked";
    case ErrorCode::double_free:
      return "double_free";
    case ErrorCode::unknown_block:
      return "unknown_block";
    case ErrorCode::out_of_memory:
      return "out_of_memory";
    case ErrorCode::device_failure:
      return "device_failure";
    case ErrorCode::address_unavailable:
      return "address_unavailable";
  }
  return "unknown_error";
}

Error::Error(ErrorCode code, std::string_view detail)
    : std::runtime_error(std::string(to_string(code)).append(": ").append(detail)), code_(code) {}

}  // namespace memtally
