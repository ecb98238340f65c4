// Figures as people read them, whatever the locale.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace memtally::analysis {

constexpr uint64_t kMiB = 1 << 20;

/// About three digits: "512 B", "1.50 KiB", "197 MiB".
std::string bytes_text(double bytes);
/// "850 ns", "1.20 ms", "63.0 s".
std::string duration_text(double nanoseconds);
/// "1,234,567".
std::string count_text(uint64_t count);
/// "1 block", "2 blocks". `plural` is for nouns that do not just take an s.
std::string count_text(uint64_t count, std::string_view noun, std::string_view plural = {});
/// "42%", "<1%". Nothing is 0% of nothing.
std::string share_text(double part, double whole);
/// A counter's value: "1,234" if it is whole, else six digits.
std::string number_text(double value);

}  // namespace memtally::analysis
