memtally_part(library memtally_accounting memtally_wire memtally_unwind memtally_symbols ${CMAKE_DL_LIBS})
memtally_public_target(memtally memtally_library)

memtally_add_subfolders()
