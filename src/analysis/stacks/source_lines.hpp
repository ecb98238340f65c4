// The lines of one of the user's files, for showing beside a site.
//
// A file is used only if it has the fingerprint that the capture has for it. So a line is the one that ran,
// and a capture from somebody else cannot make a report show an arbitrary file.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "capture/model/source_file.hpp"

namespace memtally::analysis {

/// The lines of a text, made fit for a report that may be shared. Comments are dropped. A string becomes
/// "…" if it is long, holds a login or spans lines, or if its line or the one before speaks of a secret.
std::vector<std::string> shareable_lines(std::string_view text, bool is_python);

class SourceLines {
 public:
  /// `directory` is where the run was started. A file below it is also looked for below the current one.
  SourceLines(capture::SourceFile file, std::string directory)
      : file_(std::move(file)), directory_(std::move(directory)) {}

  uint64_t fingerprint() const { return file_.fingerprint; }
  /// The file is read at the first call.
  std::string line(uint32_t number, bool is_python);

 private:
  std::string unchanged_text() const;

  capture::SourceFile file_;
  std::string directory_;
  std::optional<std::vector<std::string>> lines_;
};

}  // namespace memtally::analysis
