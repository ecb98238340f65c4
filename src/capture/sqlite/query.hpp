// Runs a user's SQL on a capture. It can read that capture and do nothing else: no writing, no other files.
#pragma once

#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <variant>

#include "capture/sqlite/error.hpp"

namespace memtally::capture {

using SqlValue = std::variant<std::nullptr_t, int64_t, double, std::string>;

/// Calls `on_columns` once, then `on_row` for each row. Throws Error unless `sql` is one statement that
/// reads.
void query(const std::filesystem::path& path, const std::string& sql,
           const std::function<void(std::span<const std::string>)>& on_columns,
           const std::function<void(std::span<const SqlValue>)>& on_row);

}  // namespace memtally::capture
