// The one way in which writing or reading a capture fails.
#pragma once

#include <stdexcept>

namespace memtally::capture {

/// Its text is one line that names the file, the cause and the remedy.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace memtally::capture
