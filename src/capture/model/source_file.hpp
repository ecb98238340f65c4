// A source file as it was during a run. A capture has none of its text, only enough to recognise it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace memtally::capture {

struct SourceFile {
  std::string path;
  uint64_t fingerprint = 0;
};

struct SourceText {
  std::string text;
  uint64_t modified_unix_ns = 0;
};

/// Nothing unless it is a regular file of a size that people edit.
std::optional<SourceText> read_source(const std::string& path);

/// Part of the capture format, so it must never change.
uint64_t fingerprint_of(std::string_view text);

}  // namespace memtally::capture
