// What a capture of format 1 stores differently. Private to this folder.
#pragma once

#include "capture/model/model.hpp"
#include "capture/sqlite/database.hpp"

namespace memtally::capture {

/// Completes a process that has been read from `database` by today's layout.
void migrate_format_1(Database& database, Process& process);

}  // namespace memtally::capture
