// For tests of calls that must be rejected.
#pragma once

#include <string_view>

#include "memtally/error.hpp"

/// The name of the code that `call` throws, or "accepted".
template <class Call>
std::string_view outcome_of(const Call& call) {
  try {
    call();
    return "accepted";
  } catch (const memtally::Error& error) {
    return to_string(error.code());
  }
}

#define EXPECT_OUTCOME(call, outcome) EXPECT_EQ(outcome_of([&] { call; }), outcome)
