// The marks, tables and views of a capture file. Private to this folder; docs/reference/capture.md is the
// public account.
#pragma once

#include <array>
#include <cstdint>
#include <string>

namespace memtally::capture {

constexpr int32_t kApplicationId = 0x6d746c79;  // "mtly"
constexpr int kFormatVersion = 3;

/// What SQLite appends to a file's name for the files that it keeps beside it.
constexpr std::array<const char*, 3> kJournalSuffixes = {"-wal", "-shm", "-journal"};

/// The statements that make an empty capture's tables, and those that make its views.
std::string table_definitions();
std::string view_definitions();

}  // namespace memtally::capture
