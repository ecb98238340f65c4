// Reads the kernel's small text files, such as /proc/PID/status.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace memtally::base {

/// Nothing if it cannot be read, and then errno says why.
std::optional<std::string> read_file(const std::string& path);

/// The number after `label`, where that begins a line of `text`.
std::optional<uint64_t> number_after(std::string_view text, std::string_view label);

/// One reading of /proc/PID/status, or of another file with lines like "VmRSS:   1234 kB", such as
/// smaps_rollup. A label includes its colon. A file that cannot be read has no lines.
class ProcStatus {
 public:
  explicit ProcStatus(const std::string& path = "/proc/self/status") : text_(read_file(path)) {}

  /// If this is false, errno says why.
  bool was_read() const { return text_.has_value(); }
  /// The rest of the label's line, or empty if there is none.
  std::string_view field(std::string_view label) const;
  std::optional<uint64_t> number(std::string_view label) const { return number_after(field(label), ""); }
  /// For a field in kB. 0 if it is missing.
  uint64_t bytes(std::string_view label) const { return number(label).value_or(0) << 10; }

 private:
  std::optional<std::string> text_;
};

}  // namespace memtally::base
