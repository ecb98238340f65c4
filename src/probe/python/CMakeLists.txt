target_sources(memtally_probe PRIVATE interpreter.cpp frames.cpp code_text.cpp)
