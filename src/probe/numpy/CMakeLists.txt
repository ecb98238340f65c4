target_sources(memtally_probe PRIVATE adapter.cpp)
