memtally_part(library memtally_core memtally_wire memtally_unwind memtally_symbols ${CMAKE_DL_LIBS})
memtally_public_target(memtally memtally_library)

add_subdirectory(metrics)
