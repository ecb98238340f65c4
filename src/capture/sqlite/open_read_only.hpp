// Opens a capture as of one commit, without changing it. Private to this folder.
#pragma once

#include <filesystem>

#include "capture/sqlite/database.hpp"
#include "capture/sqlite/error.hpp"

namespace memtally::capture {

/// A connection inside a read transaction. Throws Error for anything but a capture that this version can
/// read.
Database open_read_only(const std::filesystem::path& path);

/// What to tell the user when SQLite, or a check of ours, fails on that connection.
Error read_failure(const std::filesystem::path& path, const SqlError& error);

}  // namespace memtally::capture
