find_package(SQLite3 REQUIRED)
memtally_part(capture memtally_base SQLite::SQLite3)
