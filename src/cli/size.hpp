// Sizes and other quantities as people type them: any letter case, with or without spaces, whatever the
// locale. Each gives nothing for text that is negative, too large, ambiguous ("1,5G") or something else.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace memtally::cli {

/// In bytes. "2GiB", "2Gi" and "2G" are powers of 1024, as for ulimit, Docker and Slurm; "2GB" is one of
/// 1000.
std::optional<uint64_t> parse_size(std::string_view text);

std::optional<uint64_t> parse_count(std::string_view text);

/// "2", "2s", "250ms", "1.5min", "1h".
std::optional<double> parse_seconds(std::string_view text);

/// "5%" gives 0.05. Only zero may go without the sign: "0.5" could mean either.
std::optional<double> parse_share(std::string_view text);

}  // namespace memtally::cli
