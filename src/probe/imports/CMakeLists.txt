target_sources(memtally_probe PRIVATE loaded_module.cpp interception.cpp)
