memtally_part(library memtally_core memtally_wire memtally_unwind memtally_symbols ${CMAKE_DL_LIBS})
add_library(memtally::memtally ALIAS memtally_library)
