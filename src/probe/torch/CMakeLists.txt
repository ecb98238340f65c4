target_sources(memtally_probe PRIVATE adapter.cpp tensors.cpp operations.cpp)
