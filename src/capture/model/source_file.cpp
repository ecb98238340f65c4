#include "capture/model/source_file.hpp"

#include <sys/stat.h>

#include <utility>

#include "base/proc_status.hpp"

namespace memtally::capture {

std::optional<SourceText> read_source(const std::string& path) {
  constexpr off_t kMaxBytes = 2 << 20;
  struct stat about {};
  // The kernel's own files claim to be empty, and reading some of them never ends.
  const auto is_source = [&] {
    return stat(path.c_str(), &about) == 0 && S_ISREG(about.st_mode) && about.st_size > 0 &&
           about.st_size <= kMaxBytes;
  };
  std::optional<std::string> text = is_source() ? base::read_file(path) : std::nullopt;
  // The time is read last, so that it covers a change during the reading.
  if (!text || !is_source()) return {};
  return SourceText{std::move(*text), static_cast<uint64_t>(about.st_mtim.tv_sec) * 1'000'000'000 +
                                          static_cast<uint64_t>(about.st_mtim.tv_nsec)};
}

// 64-bit FNV-1a.
uint64_t fingerprint_of(std::string_view text) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char c : text) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001b3;
  return hash;
}

}  // namespace memtally::capture
